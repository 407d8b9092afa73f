# Runs irace in the current directory. Each run is a request to the benchmark's loopback port.
# Arguments: port, seed, worker count, budget in worker seconds, and time limit in seconds.
library(irace)
arguments <- as.numeric(commandArgs(trailingOnly = TRUE))

request_run <- function(experiment, scenario) {
  values <- unlist(experiment$configuration)
  values <- values[!is.na(values)]
  bound <- if (is.null(experiment$bound)) arguments[5] else experiment$bound
  connection <- socketConnection("127.0.0.1", arguments[1], blocking = TRUE, open = "r+", timeout = 86400)
  on.exit(close(connection))
  fields <- c(experiment$id_configuration, experiment$instance, bound, paste0(names(values), "=", values))
  writeLines(paste(fields, collapse = " "), connection)
  seconds <- as.numeric(readLines(connection, 1))
  list(cost = seconds, time = seconds)
}

# The defaults of the last five options need thousands of runs, and these budgets allow hundreds.
irace(list(
  parameters = readParameters("parameters.txt"),
  configurationsFile = "defaults.txt",
  instances = readLines("instances.txt"),
  targetRunner = request_run,
  logFile = "",
  seed = arguments[2],
  parallel = arguments[3],
  maxTime = arguments[4],
  capping = TRUE,
  boundMax = arguments[5],
  boundDigits = 2,
  minMeasurableTime = 0.01,
  nbIterations = 3,
  minNbSurvival = 2,
  firstTest = 3,
  mu = 3,
  elitistNewInstances = 1
))

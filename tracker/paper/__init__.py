"""The paper's performance models, PaO and PaI."""

"""The solution check, and the reformulations of badly scaled models."""

"""What the stock `tracely-ai` client calls, as a thin adapter over cases, scenarios and gates."""

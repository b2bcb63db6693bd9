"""The engines of the rules that read a posterior, and the mathematics behind them."""

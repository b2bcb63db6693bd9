"""Selection rules, stopping rules, and the engines that compute them."""

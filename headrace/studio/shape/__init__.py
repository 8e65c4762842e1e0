"""The Shape screen: a grid of decoded rows, beside the steps and the YAML that make them."""

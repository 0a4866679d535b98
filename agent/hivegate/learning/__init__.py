"""Learning on site: samples of traffic, where their labels come from, and training on them."""

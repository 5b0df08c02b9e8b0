"""The side features, one folder each. They build on the main path, which never imports them."""

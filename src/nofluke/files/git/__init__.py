"""Reads git repositories, and makes temporary checkouts of their commits."""

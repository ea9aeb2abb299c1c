"""Rows, texts, images and embeddings that are nearer to one another than chance allows."""

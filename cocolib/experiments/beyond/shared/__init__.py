"""What several of these experiments use."""

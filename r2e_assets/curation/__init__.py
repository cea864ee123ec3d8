"""What makes a change a good task, and what its problem statement may say."""

"""What the tests share: real repositories, and the ways to drive r2e."""

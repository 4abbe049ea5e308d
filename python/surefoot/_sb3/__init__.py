"""What people bring along from Stable-Baselines3 (SB3). Nothing here imports it."""

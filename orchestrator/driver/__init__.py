"""The main loop and what is left to do. It takes an executor: Ray, or this process."""

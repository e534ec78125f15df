"""Errors, jobs, threads, the kernel cache and MPI."""

"""The workload of an application: the calls that it was recorded to make."""

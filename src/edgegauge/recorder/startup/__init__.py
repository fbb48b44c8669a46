"""The folder that is put on the program's PYTHONPATH. It must hold no other module."""

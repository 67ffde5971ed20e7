"""What node 0 has the gang do, one module for each part of a launch."""

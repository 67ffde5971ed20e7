"""What node 0 has the job do, one module for each part of a launch."""

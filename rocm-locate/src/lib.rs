//! Finds ROCm installs and AMD GPUs, and explains what is wrong with them.

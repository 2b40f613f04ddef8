mod compiled_once;
mod display;
mod fixtures;
mod kernels;
mod meaning;
mod reference;
mod sets;

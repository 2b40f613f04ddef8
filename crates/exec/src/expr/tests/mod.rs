mod compiled_once;
mod display;
mod field_tests;
mod fixtures;
mod kernels;
mod meaning;
mod reference;
mod sets;

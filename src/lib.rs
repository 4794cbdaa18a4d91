//! A retargetable SSA compiler back end.

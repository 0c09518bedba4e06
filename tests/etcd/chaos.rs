//! A few sequences of the fault campaign, one for each of its releases. `./dev chaos` plays the rest.

use lab::chaos::{Script, play};

fn holds(seed: u64) {
    drop(lab::require!(Script::of(seed).release));
    play(seed);
}

#[test]
fn on_3_3() {
    holds(0);
}

#[test]
fn on_3_4() {
    holds(1);
}

#[test]
fn on_3_5() {
    holds(2);
}

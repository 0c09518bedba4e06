//! A few sequences of the fault campaign, on three releases and with each kind of login. `./dev chaos` plays the rest.

use lab::chaos::{Script, play};

fn holds(seed: u64) {
    drop(lab::require!(Script::of(seed).release));
    play(&Script::of(seed));
}

#[test]
fn on_3_3() {
    holds(0);
}

#[test]
fn on_3_4_with_certificates() {
    holds(1);
}

#[test]
fn on_3_5_30_with_a_password() {
    holds(2);
}

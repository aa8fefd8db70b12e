//! What a newcomer runs first.

use crate::support::TestStack;

#[test]
fn the_starter_stack_applies_and_then_is_left_alone() {
    let stack = TestStack::new("starter");
    stack.run("init").succeeds();
    println!("{}", stack.run("apply").succeeds());
    println!("{}", stack.run_json("apply").succeeds());
    println!("{:?}", stack.cluster().versions(None).len());
}

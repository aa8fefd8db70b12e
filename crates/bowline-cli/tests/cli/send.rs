//! Each future of the library can be spawned. The compiler checks this, and nothing here runs.

#![expect(dead_code, reason = "it only has to compile")]

use bowline::Factory;
use bowline::bootstrap::Bootstrap;
use bowline::handoff::Flux;
use bowline::journal::Resume;
use bowline::seal::Seal;
use bowline::stack::{Apply, Cancel, Delete, Operation, Pins, PreparedRun, Rollback, Stack, Task};

fn is_send(_: impl Future + Send) {}

fn of_a_stack(stack: &Stack, resume: Resume, flux: Flux, pins: Pins) {
    is_send(stack.plan());
    is_send(stack.validate());
    is_send(stack.validated_plan());
    is_send(stack.step(""));
    is_send(stack.explain(""));
    is_send(stack.template());
    is_send(stack.diff(Apply::new()));
    is_send(stack.dry_run(Apply::new()));
    is_send(stack.outputs(""));
    is_send(stack.outputs_of(&[]));
    is_send(stack.history(""));
    is_send(stack.apply(Apply::new()));
    is_send(stack.delete(Delete::new()));
    is_send(stack.rollback("", Rollback::new()));
    is_send(stack.prepare(Operation::delete(Delete::new())));
    is_send(stack.resume(resume, Apply::new()));
    is_send(stack.rollback_run("", Rollback::new()));
    is_send(stack.seal());
    is_send(stack.seal_deletion());
    is_send(stack.seal_with_diff(Seal::new()));
    is_send(stack.write_lockfile(pins));
    is_send(stack.handoff_flux(flux));
}

fn of_a_run(run: PreparedRun, refused: PreparedRun, reason: bowline::Error, task: Task, cancel: &Cancel) {
    is_send(run.diff());
    is_send(run.dry_run());
    is_send(run.flush_events());
    is_send(run.execute());
    is_send(refused.refuse(reason));
    is_send(task.run());
    is_send(cancel.cancelled());
}

fn of_a_factory(factory: &Factory<String, String>, spec: &String) {
    is_send(factory.deploy("", spec));
    is_send(factory.dry_run("", spec));
    is_send(factory.template("", spec));
    is_send(factory.to_yaml("", spec));
    is_send(factory.instances());
    is_send(factory.instance(""));
    is_send(factory.health());
    is_send(factory.history(""));
    is_send(factory.definition_status());
    is_send(factory.rollback(""));
    is_send(factory.rollback_to("", 1));
    is_send(factory.delete(""));
}

fn of_a_bootstrap(bootstrap: &Bootstrap) {
    is_send(bootstrap.runtime());
    is_send(bootstrap.status());
    is_send(bootstrap.removal());
}

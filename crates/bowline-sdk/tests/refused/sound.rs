//! The one file here that compiles. It shows that the errors in the others are their own.

use bowline::prelude::*;

pub fn sound(graph: &mut Graph) {
    graph.add(simple::deployment(cel!(format!("{}-web", graph.name())), "web:1").replicas(cel!(1 + 1)));
}

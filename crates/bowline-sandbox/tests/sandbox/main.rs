mod cluster;
mod control_plane;
mod lifetime;
mod node;

//! The one model of a request, which every command shares: which events belong to it, who made it,
//! which object it is about, and what came of it.

pub mod action;
mod caller;
pub mod certificate;
pub mod client;
pub mod controllers;
mod credential;
mod key;
mod links;
pub mod object;
mod outcome;
pub mod rights;
pub mod workload;

pub use caller::{
    ANONYMOUS, CallerKind, impersonated_name, node_name, peer_address, service_account,
};
pub use credential::{USED_CREDENTIAL, bound_pod, credential_issued, credentials_used};
pub use key::{Phase, RequestKey, RequestStage, duration_micros, is_long_running};
pub use links::{Linker, NumberingLinker, StageLinks, StageNote};
pub use outcome::Outcome;

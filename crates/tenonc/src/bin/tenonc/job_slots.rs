//! Shares the machine's cores with the build that started us, through Make's jobserver.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use jobserver::{Acquired, Client, FromEnv, FromEnvErrorKind};

static SERVER: OnceLock<FromEnv> = OnceLock::new();

/// Call this before any file is opened.
pub fn connect() {
    // SAFETY: the environment names file descriptors, which could be another owner's only if we had opened some. The
    // crate offers no safe way to take them over.
    #[allow(unsafe_code)]
    SERVER.get_or_init(|| unsafe { Client::from_env_ext(true) });
}

/// Slots beyond the one that every process is born with. They go back when this is dropped.
pub struct JobSlots(Vec<Acquired>);

impl JobSlots {
    /// Takes the slots that are free now, without waiting. `None` if no build is counting.
    pub fn take() -> Option<Self> {
        match &SERVER.get()?.client {
            Ok(client) => {
                let wanted = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
                Some(Self((0..wanted).map_while(|_| client.try_acquire().ok().flatten()).collect()))
            }
            Err(error) if matches!(error.kind(), FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver) => None,
            // Make keeps its pipe from recipes that are not marked as recursive, and counts each as one job.
            Err(_) => Some(Self(Vec::new())),
        }
    }

    pub fn threads(&self) -> NonZeroUsize {
        NonZeroUsize::MIN.saturating_add(self.0.len())
    }
}

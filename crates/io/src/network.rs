//! The threads on which requests to S3 and to servers run, while ours wait.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aggrow_value::{Code, Result, error};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

/// How often a thread that waits looks whether its query has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Something that lives on those threads. A forked process has none of them, and so makes its own.
pub struct PerProcess<T>(Mutex<Option<(u32, T)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess(Mutex::new(None))
    }

    pub fn with<R>(
        &self,
        make: impl FnOnce() -> Result<T>,
        take: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let mut own = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::forget(own.take_if(|(process, _)| *process != std::process::id()));
        let (_, value) = match &mut *own {
            Some(own) => own,
            None => own.insert((std::process::id(), make()?)),
        };
        take(value)
    }
}

pub fn runtime() -> Result<Handle> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    let start = || {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build();
        runtime.map_err(|cause| {
            error!(
                Code::FILE_STREAM_FAILED,
                "cannot start the threads: {cause}"
            )
        })
    };
    RUNTIME.with(start, |runtime| Ok(runtime.handle().clone()))
}

/// A request that is under way, until this is dropped.
pub struct Pending<T> {
    receiver: mpsc::Receiver<Result<T>>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    pub fn new(
        runtime: &Handle,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = runtime.spawn(async move {
            _ = sender.send(request.await);
        });
        Pending {
            receiver,
            task: task.abort_handle(),
        }
    }

    pub fn wait(self) -> Result<T> {
        self.wait_while(&|| Ok(()))
    }

    /// Gives up once `check` fails. A library may panic on settings that make no valid request.
    pub fn wait_while(self, check: &dyn Fn() -> Result<()>) -> Result<T> {
        loop {
            match self.receiver.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(error!(
                        Code::BAD_VALUE,
                        "the settings make no valid request"
                    ));
                }
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

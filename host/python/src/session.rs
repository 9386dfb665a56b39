//! Shares an interaction between the operations that Python starts on it, and ends it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_lite::future::Boxed;
use pyo3::prelude::*;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};
use varco::audit::InteractionStatus;
use varco::{Interaction, ReplyStream};

use crate::conversion::Text;
use crate::errors::ClosedError;
use crate::gil::run_detached;
use crate::operation::{Operation, wait_for_future};
use crate::process::{ProcessLocal, get_runtime};

/// How long a guard that closes waits for the checks that are in progress.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A value that owns an interaction.
pub trait InteractionOwner: Send + 'static {
    fn interaction_mut(&mut self) -> &mut Interaction;
}

impl InteractionOwner for Interaction {
    fn interaction_mut(&mut self) -> &mut Interaction {
        self
    }
}

/// An interaction and its unfinished replies. Dropping it submits the audit record.
pub struct Session<Owner: InteractionOwner> {
    pub owner: Owner,
    replies: HashMap<u64, ReplyStream>,
}

impl<Owner: InteractionOwner> Session<Owner> {
    /// Removes the stream `reply_id`. Returns `None` if it has received no chunk.
    pub fn take_reply(&mut self, reply_id: u64) -> Option<ReplyStream> {
        self.replies.remove(&reply_id)
    }

    async fn push_reply(&mut self, reply_id: u64, chunk: &str) -> String {
        if !self.replies.contains_key(&reply_id) {
            let reply = self.owner.interaction_mut().begin_reply().await;
            self.replies.insert(reply_id, reply);
        }
        match self.replies.get_mut(&reply_id) {
            Some(reply) => reply.push(chunk).await.into(),
            None => String::new(),
        }
    }
}

impl<Owner: InteractionOwner> Drop for Session<Owner> {
    fn drop(&mut self) {
        for (_, reply) in self.replies.drain() {
            if !reply.released().is_empty() {
                self.owner.interaction_mut().abandon_reply(reply);
            }
        }
    }
}

/// `None` once the session has ended.
type Slot<Owner> = Mutex<Option<Session<Owner>>>;

pub type SessionGuard<Owner> = OwnedMappedMutexGuard<Option<Session<Owner>>, Session<Owner>>;

/// How an interaction ended, if that does not follow from its events, and the cause.
pub type Ending = Option<(InteractionStatus, Option<String>)>;

/// Python's handle to a session. Operations lock it in turn.
pub struct SessionHandle<Owner: InteractionOwner> {
    slot: ProcessLocal<Arc<Slot<Owner>>>,
    /// The id of the audit record, if there is one. Ending the session then writes to the journal.
    pub record_id: Option<String>,
}

impl<Owner: InteractionOwner> SessionHandle<Owner> {
    pub fn new(mut owner: Owner, registry: &SessionRegistry) -> Self {
        let interaction = owner.interaction_mut();
        let record_id = interaction.is_recorded().then(|| interaction.id().to_owned());
        let slot = Arc::new(Mutex::new(Some(Session { owner, replies: HashMap::new() })));
        if record_id.is_some() {
            registry.add_slot(Arc::<Slot<Owner>>::downgrade(&slot));
        }
        Self { slot: ProcessLocal::new(slot), record_id }
    }

    /// Creates an operation that locks the session, and then runs `work`.
    pub fn create_operation<Work, Output>(
        &self,
        work: impl FnOnce(SessionGuard<Owner>) -> Work + Send + 'static,
    ) -> PyResult<Operation>
    where
        Work: Future<Output = PyResult<Output>> + Send,
        Output: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let slot = self.slot.get()?.clone();
        Ok(Operation::new(async move {
            let session = lock_session(slot).await?;
            // Boxed, so that this large future is not copied with each of its wrappers.
            Box::pin(work(session)).await
        }))
    }

    /// Like waiting for [`Self::create_operation`], but the future stays on the stack. That saves
    /// allocating and copying it, which is a significant part of a short check.
    pub fn run_blocking<Work, Output: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(SessionGuard<Owner>) -> Work + Send,
    ) -> PyResult<Output>
    where
        Work: Future<Output = PyResult<Output>> + Send,
    {
        let slot = self.slot.get()?.clone();
        let _context = get_runtime()?.enter();
        let future = pin!(async move { work(lock_session(slot).await?).await });
        wait_for_future(py, future)?
    }

    /// Appends `chunk` to the stream `reply_id`. The result is the newly released text.
    pub fn push_reply(&self, reply_id: u64, chunk: Text) -> PyResult<Operation> {
        self.create_operation(move |mut session| async move {
            Ok(session.push_reply(reply_id, &chunk.0).await)
        })
    }

    /// Ends the session without waiting. If an operation has locked it, it ends after that.
    pub fn close(&self, py: Python<'_>, ending: Ending) {
        let (Ok(slot), Ok(runtime)) = (self.slot.get(), get_runtime()) else { return };
        let close = move || {
            let _context = runtime.enter();
            match slot.try_lock() {
                Ok(mut session) => end_session(session.take(), ending),
                Err(_) => _ = runtime.spawn(slot.clone().close_slot(ending)),
            }
        };
        if self.record_id.is_some() { run_detached(py, close) } else { close() }
    }
}

async fn lock_session<Owner: InteractionOwner>(
    slot: Arc<Slot<Owner>>,
) -> PyResult<SessionGuard<Owner>> {
    OwnedMutexGuard::try_map(slot.lock_owned().await, Option::as_mut)
        .map_err(|_| ClosedError::new_err("the interaction is closed"))
}

fn end_session(session: Option<Session<impl InteractionOwner>>, ending: Ending) {
    if let (Some(mut session), Some((status, error))) = (session, ending) {
        session.owner.interaction_mut().set_status(status, error.as_deref());
    }
}

/// Converts the name of a status that Python states.
pub fn parse_ending(status: Option<&str>, error: Option<String>) -> Ending {
    let status = status?;
    let mut statuses = InteractionStatus::ALL.iter();
    statuses.find(|candidate| candidate.to_string() == status).map(|&status| (status, error))
}

trait ClosableSlot: Send + Sync {
    fn close_slot(self: Arc<Self>, ending: Ending) -> Boxed<()>;
}

impl<Owner: InteractionOwner> ClosableSlot for Slot<Owner> {
    fn close_slot(self: Arc<Self>, ending: Ending) -> Boxed<()> {
        Box::pin(async move { end_session(self.lock().await.take(), ending) })
    }
}

/// The recorded sessions of one guard, so that closing the guard submits their records.
#[derive(Default)]
pub struct SessionRegistry(parking_lot::Mutex<Vec<Weak<dyn ClosableSlot>>>);

impl SessionRegistry {
    fn add_slot(&self, slot: Weak<dyn ClosableSlot>) {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|slot| slot.strong_count() > 0);
            // Keeps the amortized cost constant if few slots were removed.
            let live_count = slots.len();
            slots.reserve(live_count);
        }
        slots.push(slot);
    }

    /// Ends every session, except one whose check outlasts [`CLOSE_TIMEOUT`].
    pub async fn close_sessions(&self) {
        let slots = std::mem::take(&mut *self.0.lock());
        let deadline = tokio::time::Instant::now() + CLOSE_TIMEOUT;
        for slot in slots.iter().filter_map(Weak::upgrade) {
            let close = tokio::task::unconstrained(slot.close_slot(None));
            if tokio::time::timeout_at(deadline, close).await.is_err() {
                tracing::error!(
                    "an interaction is not recorded, because its check is still running"
                );
            }
        }
    }
}

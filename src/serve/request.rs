//! One request, from its headers to its answer.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::access::Gate;
use super::budget::{Budget, BudgetShare};
use super::connections::Activity;
use super::intake::{Intake, Setup};
use super::metrics::Counters;
use super::recorder::RecordJob;
use super::refusal::RequestRefusal;
use super::upload::Upload;
use crate::pipeline::BLOCK_BYTES;

/// The API server waits 30 s in all. It is better told to try again than left to time out.
const STORE_TIMEOUT: Duration = Duration::from_secs(25);

/// How long the rest of a refused body is thrown away. Closing on a sender that is still writing
/// resets the connection, and it would never see the answer.
const LINGER: Duration = Duration::from_secs(5);

/// A body up to this size, which takes in 400 events without bodies, is worked on in one piece.
const ONE_PIECE_BYTES: u64 = 512 << 10;

/// How many large batches are synced at once.
pub const SYNC_THREADS: usize = 4;

pub struct Handler {
    pub gate: Gate,
    pub max_body: u64,
    pub setup: Arc<Setup>,
    pub budget: Arc<Budget>,
    /// Permits for the CPU work, one for each of `--threads`.
    pub workers: Arc<Semaphore>,
    pub sync_slots: Arc<Semaphore>,
    /// Permits for large bodies, each of which needs a file descriptor.
    pub large_bodies: Semaphore,
    pub recorder: mpsc::Sender<RecordJob>,
    pub counters: Arc<Counters>,
}

/// The other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    /// The names in its certificate.
    pub names: Vec<String>,
    pub activity: Arc<Activity>,
}

impl Handler {
    pub async fn answer(&self, request: Request<Incoming>, peer: &Peer) -> Response<Full<Bytes>> {
        let started = Instant::now();
        let (head, mut body) = request.into_parts();
        let taken = match self.check(&head, &body, peer) {
            // A sender that waits for `100 Continue` has sent no body that would need draining.
            Err(refusal) if head.headers.contains_key(header::EXPECT) => {
                return self.refuse(&refusal, peer);
            }
            Err(refusal) => Err(refusal),
            Ok(()) => self.take(&mut body, peer).await,
        };
        let Err(refusal) = taken else {
            self.counters.answered(StatusCode::OK);
            self.counters.acknowledgement.observe(started.elapsed().as_secs_f64());
            return Response::default();
        };
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
        self.refuse(&refusal, peer)
    }

    /// Makes all checks that do not need the body.
    fn check(&self, head: &Parts, body: &Incoming, peer: &Peer) -> Result<(), RequestRefusal> {
        self.gate.check(&peer.names, &head.headers)?;
        let encoding = head.headers.get(header::CONTENT_ENCODING);
        if head.method != Method::POST {
            Err(RequestRefusal::NotPost)
        } else if encoding.is_some_and(|encoding| encoding != "identity") {
            Err(RequestRefusal::Compressed)
        } else if body.size_hint().lower() > self.max_body {
            Err(RequestRefusal::TooLarge(self.max_body))
        } else {
            Ok(())
        }
    }

    async fn take(&self, body: &mut Incoming, peer: &Peer) -> Result<(), RequestRefusal> {
        let _busy = peer.activity.begin_request();
        let origin = format!("batch from {}", peer.address).into();
        let mut intake = Intake::new(self.setup.clone(), origin, body.size_hint().lower());
        let piece_bytes = match body.size_hint().exact() {
            // Ask for one byte more than the body has, so that the piece is read to the body's end.
            Some(bytes @ ..=ONE_PIECE_BYTES) => bytes as usize + 1,
            _ => BLOCK_BYTES,
        };
        let mut upload = Upload::new(body, self.max_body, &self.budget);
        let (mut share, mut place) = (self.budget.share(), None);
        loop {
            let piece = gather(&mut upload, piece_bytes, &mut share, intake.memory()).await?;
            let is_last = upload.has_ended();
            let work = move || intake.feed(&piece, is_last).map(|()| (intake, share));
            (intake, share) = off_thread(&self.workers, work).await?;
            if intake.has_overflowed() && place.is_none() {
                let busy = |_| RequestRefusal::unavailable("too many large batches are in flight");
                place = Some(self.large_bodies.try_acquire().map_err(busy)?);
            }
            if is_last {
                share.hold(intake.memory());
                let stored = timeout(STORE_TIMEOUT, self.store(intake, share)).await;
                return stored
                    .map_err(|_| RequestRefusal::unavailable("the output is too slow"))?;
            }
        }
    }

    async fn store(&self, intake: Intake, share: BudgetShare) -> Result<(), RequestRefusal> {
        let (id, mut batch) = (intake.id(), intake.into_batch());
        if let Some(mut overflow) = batch.overflow.take() {
            let sync =
                move || overflow.finish(id).map(|()| overflow).map_err(RequestRefusal::unavailable);
            batch.overflow = Some(off_thread(&self.sync_slots, sync).await?);
        } else if batch.lines.is_empty() && batch.rejects.is_empty() {
            // In blocking mode, an API call whose event is dropped need not wait for the disk.
            self.setup.pipeline.totals.add(&batch.totals.get());
            return Ok(());
        }
        let (answer, answered) = oneshot::channel();
        // If the recorder has ended, the job is dropped, and `answer` with it.
        self.recorder.send(RecordJob { id, batch, answer, _share: share }).ok();
        answered.await.map_err(|_| RequestRefusal::unavailable("the server is stopping"))?
    }

    fn refuse(&self, refusal: &RequestRefusal, peer: &Peer) -> Response<Full<Bytes>> {
        if let RequestRefusal::Unavailable(_) = refusal {
            self.budget.note_shortage();
        }
        self.counters.refused(refusal, peer.address);
        let mut response = Response::new(Full::from(format!("{refusal}\n")));
        *response.status_mut() = refusal.status();
        let text = (header::CONTENT_TYPE, "text/plain; charset=utf-8");
        for (name, value) in refusal.header().into_iter().chain([text]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

/// The next `wanted` bytes of the body or a few more, or else all that is left. `held` is the
/// memory that the request has already.
async fn gather(
    upload: &mut Upload<'_>,
    wanted: usize,
    share: &mut BudgetShare,
    held: usize,
) -> Result<Vec<u8>, RequestRefusal> {
    let mut piece = Vec::new();
    while piece.len() < wanted && !upload.has_ended() {
        share.hold_and_wait(held + piece.capacity()).await?;
        let bytes = upload.next().await?;
        let needed = piece.len() + bytes.len();
        if needed > piece.capacity() {
            // The budget is charged for the capacity, so it follows what has really come.
            piece.reserve_exact((4 * needed).min(wanted).max(needed) - piece.len());
        }
        piece.extend_from_slice(&bytes);
    }
    share.hold(held + piece.capacity());
    Ok(piece)
}

/// Runs `work` away from the I/O threads, once one of `turns` is free.
async fn off_thread<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T, RequestRefusal> + Send + 'static,
) -> Result<T, RequestRefusal> {
    let turn = turns.clone().acquire_owned().await;
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    done.await.map_err(RequestRefusal::unavailable)?
}

//! Which rows of a block or of a row group are stages of one request.
//!
//! A row is linked to the stage before it, if that is among the rows. Most requests are then whole,
//! and need no identity. The other rows are *loose*: their partners may be anywhere in the input.

use foldhash::HashMap;

use super::key::{Phase, RequestStage};

/// What is known of one row. Files store these bits, so they must never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StageNote(pub u32);

impl StageNote {
    const PHASE: u32 = 0b11;
    const LONG_RUNNING: u32 = 1 << 2;
    /// An early stage that no end is linked to.
    const OPEN: u32 = 1 << 3;
    /// The [`Phase::bit`]s of the stages that an end lacks stand here.
    const LACKING_AT: u32 = 4;
    /// A loose row whose request's number is known.
    const NUMBERED: u32 = 1 << 6;
    /// An end that has taken the place of its earlier stages. No file has this.
    const FOLDED: u32 = 1 << 7;
    const DISTANCE_AT: u32 = 8;
    pub const MAX_DISTANCE: usize = (1 << (32 - Self::DISTANCE_AT)) - 1;

    /// The note of a row that can only be judged as a whole event. Nothing is linked to it.
    pub const NEEDS_EVENT: Self = Self(Self::PHASE);

    #[inline]
    pub fn phase(self) -> Phase {
        Phase::of_number(self.0 & Self::PHASE)
    }

    #[inline]
    pub fn is_end(self) -> bool {
        self.0 & Phase::Ended as u32 != 0
    }

    #[inline]
    pub fn is_long_running(self) -> bool {
        self.0 & Self::LONG_RUNNING != 0
    }

    /// How many rows before this one the previous stage stands, or 0 if it is not there.
    #[inline]
    pub fn distance(self) -> usize {
        (self.0 >> Self::DISTANCE_AT) as usize
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.0 & Self::OPEN != 0
    }

    /// A [`Phase::bit`] for each stage that an end can have, and is not linked to.
    #[inline]
    pub fn lacking(self) -> u32 {
        self.0 >> Self::LACKING_AT & 0b11
    }

    #[inline]
    pub fn is_loose(self) -> bool {
        self.0 & (Self::OPEN | 0b11 << Self::LACKING_AT) != 0
    }

    #[inline]
    pub fn is_numbered(self) -> bool {
        self.0 & Self::NUMBERED != 0
    }

    /// Whether it ends a request that is counted without a look for more stages.
    #[inline]
    pub fn is_settled_end(self) -> bool {
        self.0 & (Self::PHASE | Self::NUMBERED) == Phase::Ended as u32
    }

    pub fn numbered(self) -> Self {
        Self(self.0 | Self::NUMBERED)
    }

    #[inline]
    pub fn has_earlier_stage(self) -> bool {
        self.0 >= Self::FOLDED
    }

    /// The note of an end that stands for its earlier stages, of which `phases` has the bits.
    #[inline]
    pub fn folded(self, phases: u32) -> Self {
        let lacking = early_phases(self.is_long_running()) & !phases;
        let own = self.0 & (Self::PHASE | Self::LONG_RUNNING);
        Self(own | lacking << Self::LACKING_AT | (u32::from(phases != 0) * Self::FOLDED))
    }

    /// The note of an early stage that stands alone.
    pub fn without_end(self) -> Self {
        Self(self.0 & (Self::PHASE | Self::LONG_RUNNING) | Self::OPEN)
    }
}

/// The bits of the stages that come before an end. The server gives ResponseStarted only to a request
/// that runs long.
#[inline]
fn early_phases(is_long_running: bool) -> u32 {
    Phase::Received.bit() | (u32::from(is_long_running) * Phase::Started.bit())
}

impl From<StageNote> for u32 {
    fn from(note: StageNote) -> Self {
        note.0
    }
}

#[derive(Debug, Default)]
pub struct StageLinks {
    pub notes: Vec<StageNote>,
    /// Each row that [`StageNote::is_numbered`], in order, with the number of its request.
    pub numbers: Vec<(u32, u64)>,
}

impl StageLinks {
    /// Adds a row. `earlier` is the row of its previous stage, which must be open.
    #[inline]
    fn push(&mut self, phase: Phase, is_long_running: bool, earlier: Option<usize>) {
        let distance = earlier.map_or(0, |earlier| self.notes.len() - earlier);
        let mut note = phase as u32 | (distance as u32) << StageNote::DISTANCE_AT;
        note |= if is_long_running { StageNote::LONG_RUNNING } else { 0 };
        if phase != Phase::Ended {
            return self.notes.push(StageNote(note | StageNote::OPEN));
        }
        let mut lacking = early_phases(is_long_running);
        let mut next = earlier;
        for _ in Phase::EARLY {
            let Some(row) = next else { break };
            let stage = &mut self.notes[row];
            stage.0 &= !StageNote::OPEN;
            lacking &= !stage.phase().bit();
            next = (stage.distance() > 0).then(|| row - stage.distance());
        }
        self.notes.push(StageNote(note | lacking << StageNote::LACKING_AT));
    }

    /// The rows of a request up to `row`, from that one backwards.
    #[inline]
    pub fn stages_up_to(&self, row: usize) -> impl Iterator<Item = usize> {
        let earlier =
            |&row: &usize| Some(self.notes[row].distance()).filter(|&it| it > 0).map(|it| row - it);
        // Only forged aids could link more.
        std::iter::successors(Some(row), earlier).take(1 + Phase::EARLY.len())
    }

    /// The links among just `rows`, which are in order. No row of the result is numbered.
    pub fn among(&self, rows: &[u32]) -> Self {
        let mut links = Self { notes: Vec::with_capacity(rows.len()), numbers: Vec::new() };
        for (place, &row) in rows.iter().enumerate() {
            let place_of = |earlier: usize| {
                let nearest = place.saturating_sub(row as usize - earlier);
                Some(nearest + rows[nearest..place].binary_search(&(earlier as u32)).ok()?)
            };
            let (note, mut earlier) =
                (self.notes[row as usize], self.stages_up_to(row as usize).skip(1));
            links.push(note.phase(), note.is_long_running(), earlier.find_map(place_of));
        }
        links
    }

    /// Gives each row of a request the mark that any of them has.
    pub fn spread(&self, marks: &mut [bool]) {
        for (row, note) in self.notes.iter().enumerate().rev() {
            marks[row - note.distance()] |= marks[row];
        }
        for (row, note) in self.notes.iter().enumerate() {
            marks[row] |= marks[row - note.distance()];
        }
    }

    /// Unless rows are numbered in their order, `numbers` must be sorted afterwards.
    #[inline]
    pub fn number(&mut self, row: usize, request: u64) {
        self.notes[row] = self.notes[row].numbered();
        self.numbers.push((row as u32, request));
    }
}

/// Links rows by the numbers of their requests.
#[derive(Default)]
pub struct Linker {
    links: StageLinks,
    /// The latest row of each request that has not ended.
    open: HashMap<u64, usize>,
}

impl Linker {
    pub fn with_room_for(rows: usize) -> Self {
        let links = StageLinks { notes: Vec::with_capacity(rows), numbers: Vec::new() };
        Self { links, ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, RequestStage { request, phase, is_long_running }: RequestStage) {
        let row = self.links.notes.len();
        let earlier = match phase {
            // In a log without RequestReceived, next to nothing is open, and this saves the hash.
            Phase::Ended if self.open.is_empty() => None,
            Phase::Ended => self.open.remove(&request),
            _ => self.open.insert(request, row),
        };
        // A repeated stage is of another request, which must find an end of its own.
        let earlier = earlier.filter(|&earlier| {
            self.links.notes[earlier].phase() < phase && row - earlier <= StageNote::MAX_DISTANCE
        });
        self.links.push(phase, is_long_running, earlier);
    }

    /// Adds a row that [`StageNote::NEEDS_EVENT`].
    pub fn pass_over(&mut self) {
        self.links.notes.push(StageNote::NEEDS_EVENT);
    }

    /// The links of what was pushed since the last call. No row of them is numbered.
    pub fn take(&mut self) -> StageLinks {
        self.open.clear();
        std::mem::take(&mut self.links)
    }
}

/// A [`Linker`] that numbers every loose row.
#[derive(Default)]
pub struct NumberingLinker {
    linker: Linker,
    requests: Vec<u64>,
}

impl NumberingLinker {
    #[inline]
    pub fn push(&mut self, stage: RequestStage) {
        self.linker.push(stage);
        self.requests.push(stage.request);
    }

    pub fn take(&mut self) -> StageLinks {
        let mut links = self.linker.take();
        for (row, request) in self.requests.drain(..).enumerate() {
            if links.notes[row].is_loose() {
                links.number(row, request);
            }
        }
        links
    }
}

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
    const DISTANCE_AT: u32 = 8;
    pub const MAX_DISTANCE: usize = (1 << (32 - Self::DISTANCE_AT)) - 1;

    /// The note of a row that can only be judged as a whole event. Nothing is linked to it.
    pub const NEEDS_EVENT: Self = Self(Self::PHASE);

    #[inline]
    pub fn phase(self) -> Phase {
        Phase::of_number(self.0 & Self::PHASE)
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
        // The server gives ResponseStarted to no other request that ends.
        let mut lacking =
            Phase::Received.bit() | if is_long_running { Phase::Started.bit() } else { 0 };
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

    /// Like [`Self::among`], and quicker, if `rows` are many and have all or none of each request's
    /// stages, as they do after a test on the caller or the resource.
    pub fn among_whole_requests(&self, rows: &[u32]) -> Option<Self> {
        const FEWEST_ROWS_ONE_IN: usize = 8;
        if rows.len() * FEWEST_ROWS_ONE_IN < self.notes.len() {
            return None;
        }
        // This has one more than each row's place among `rows`, or 0.
        let mut places = vec![0_u32; self.notes.len()];
        rows.iter().zip(1..).for_each(|(&row, place)| places[row as usize] = place);
        let is_parted = |(row, note): (usize, &StageNote)| {
            (places[row] == 0) != (places[row - note.distance()] == 0)
        };
        if self.notes.iter().enumerate().map(is_parted).fold(false, |any, it| any | it) {
            return None;
        }
        let note_of = |&row: &u32| {
            let (row, note) = (row as usize, self.notes[row as usize]);
            let flags = note.0 & ((1 << StageNote::DISTANCE_AT) - 1) & !StageNote::NUMBERED;
            StageNote(
                flags | (places[row] - places[row - note.distance()]) << StageNote::DISTANCE_AT,
            )
        };
        Some(Self { notes: rows.iter().map(note_of).collect(), numbers: Vec::new() })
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

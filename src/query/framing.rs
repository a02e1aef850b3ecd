//! Makes a frame of events that come one by one, as those of a JSON log do.

use std::sync::Arc;

use crate::event::time::ServerTimes;
use crate::event::{Event, EventKey};
use crate::parquet::span_of_both;
use crate::pipeline::{Facet, FacetColumn, Frame, Needs};
use crate::request::{NumberingLinker, RequestKey, RequestStage};

pub struct FrameBuilder {
    facets: Arc<[Facet]>,
    needs_times: bool,
    needs_durations: bool,
    /// Its buffers are used again for each block, so that they stay in the core's cache.
    frame: Frame,
    linker: NumberingLinker,
    server_times: ServerTimes,
}

impl FrameBuilder {
    pub fn new(facets: Arc<[Facet]>, needs: &Needs) -> Self {
        let columns = facets.iter().map(|_| FacetColumn::default()).collect();
        let (frame, linker, server_times) = Default::default();
        Self {
            facets,
            needs_times: needs.times || needs.durations,
            needs_durations: needs.durations,
            frame: Frame { facets: columns, ..frame },
            linker,
            server_times,
        }
    }

    #[inline]
    pub fn push(&mut self, event: &Event, cluster: Option<&str>) {
        let mut micros = |key| self.server_times.micros(event, key);
        let received = micros(EventKey::RequestReceivedTimestamp);
        self.frame.times[0].push(received);
        if self.needs_times {
            let is_same = event.get(EventKey::RequestReceivedTimestamp)
                == event.get(EventKey::StageTimestamp);
            let staged = if is_same { received } else { micros(EventKey::StageTimestamp) };
            self.frame.times[1].push(staged);
            if self.needs_durations {
                self.frame.durations.push(Frame::duration_between([received, staged]));
            }
        }
        self.linker.push(RequestStage::of(event, &RequestKey::received_at(event, received)));
        self.frame.bytes.push(event.as_bytes().len() as u32 + 1);
        for (facet, column) in self.facets.iter().zip(&mut self.frame.facets) {
            column.ids.push(column.values.id_of(|out| (facet.write)(event, cluster, out)));
        }
    }

    /// The frame of the events since the last [`Self::clear`]. All its loose rows have numbers.
    pub fn finish(&mut self) -> &Frame {
        let Frame { links, times: [received, _], .. } = &mut self.frame;
        *links = self.linker.take();
        let open = links
            .numbers
            .iter()
            .map(|&(row, _)| row as usize)
            .filter(|&row| links.notes[row].is_open());
        self.frame.received =
            open.filter_map(|row| received[row]).map(|time| (time, time)).reduce(span_of_both);
        &self.frame
    }

    pub fn clear(&mut self) {
        self.frame.bytes.clear();
        self.frame.durations.clear();
        self.frame.times.iter_mut().for_each(Vec::clear);
        for column in &mut self.frame.facets {
            column.ids.clear();
            column.values.clear();
        }
    }
}

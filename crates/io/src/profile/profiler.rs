//! Takes the profile of a result. Batches are profiled in parallel, and merged in order. One whose profile would be far
//! larger than itself is instead added straight to the result's, which has the only large [`Room`].

use aggrow_column::{Column, MemoryConsumer, Reservation};

use super::Profile;
use super::room::{Location, Room};

pub enum BatchProfile {
    Taken { profile: Box<Profile>, items: usize },
    Deferred(Column),
}

impl BatchProfile {
    /// `bytes` is about the size of the documents once they are written out.
    pub fn of(documents: &Column, bytes: usize) -> BatchProfile {
        let mut room = Room::of_batch(bytes);
        let mut profile = Box::<Profile>::default();
        profile.add_column(documents, Location::ROOT, &mut room);
        if room.has_failed() {
            return BatchProfile::Deferred(documents.clone());
        }
        BatchProfile::Taken {
            profile,
            items: room.items,
        }
    }
}

pub struct Profiler {
    profile: Profile,
    room: Room,
    reservation: Reservation,
}

impl Profiler {
    pub fn new(memory: &MemoryConsumer) -> Profiler {
        Profiler {
            profile: Profile::default(),
            room: Room::of_result(),
            reservation: memory.reserve(),
        }
    }

    /// Adds the next batch, and tells how many items its arrays have.
    pub fn add(&mut self, batch: BatchProfile) -> usize {
        let Profiler { profile, room, .. } = self;
        let items = match batch {
            BatchProfile::Taken {
                profile: more,
                items,
            } => {
                profile.merge(*more, Location::ROOT, room);
                items
            }
            BatchProfile::Deferred(documents) => {
                room.items = 0;
                profile.add_column(&documents, Location::ROOT, room);
                room.items
            }
        };
        self.reservation.set(self.room.used_bytes());
        items
    }

    pub fn finish(self) -> Profile {
        self.profile
    }
}

impl Profile {
    /// The profile of the values of all, in their order.
    pub fn merged(profiles: impl IntoIterator<Item = Profile>) -> Profile {
        let mut merged = Profile::default();
        let mut room = Room::of_result();
        for profile in profiles {
            merged.merge(profile, Location::ROOT, &mut room);
        }
        merged
    }

    /// That of BSON documents, taken one at a time.
    #[cfg(test)]
    pub fn of_documents(documents: &[Vec<u8>]) -> Profile {
        let mut profile = Profile::default();
        let mut room = Room::of_result();
        for document in documents {
            profile.add(
                aggrow_value::Type::Object,
                document,
                Location::ROOT,
                &mut room,
            );
        }
        profile
    }

    #[cfg(test)]
    pub fn of(values: &Column) -> Profile {
        let mut profile = Profile::default();
        profile.add_column(values, Location::ROOT, &mut Room::of_result());
        profile
    }
}

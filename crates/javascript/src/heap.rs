//! QuickJS's allocator, which holds a sandbox to the memory limit.

use std::ptr;
use std::rc::Rc;

use aggrow_column::Reservation;
use rquickjs::allocator::{Allocator, RustAllocator};

use crate::sandbox::Guard;

/// The reservation changes by at least this much, so that most allocations touch nothing that threads share.
const STEP_BYTES: usize = 1 << 20;

pub struct Heap {
    used_bytes: usize,
    reservation: Reservation,
    guard: Rc<Guard>,
}

impl Heap {
    pub fn new(guard: &Rc<Guard>) -> Heap {
        Heap {
            used_bytes: 0,
            reservation: guard.limits.memory.reserve(),
            guard: guard.clone(),
        }
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        let needed = self.used_bytes.saturating_add(bytes);
        if needed <= self.reservation.bytes() {
            return true;
        }
        let wanted = needed.saturating_add(STEP_BYTES);
        let is_admitted = self.guard.admit(wanted).is_ok();
        if is_admitted {
            self.reservation.set(wanted);
        }
        is_admitted
    }

    /// `block` is null, or has just come from [`RustAllocator`].
    unsafe fn counted(&mut self, block: *mut u8) -> *mut u8 {
        if !block.is_null() {
            // SAFETY: the block is that allocator's.
            self.used_bytes += unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block is made, resized and freed by `RustAllocator`. This only counts them, or gives null instead.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        if !self.has_room_for(size) {
            return ptr::null_mut();
        }
        // SAFETY: the block has just been made.
        unsafe { self.counted(RustAllocator.alloc(size)) }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        if !self.has_room_for(count.saturating_mul(size)) {
            return ptr::null_mut();
        }
        // SAFETY: the block has just been made.
        unsafe { self.counted(RustAllocator.calloc(count, size)) }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            self.used_bytes -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
        if self.reservation.bytes() > self.used_bytes + 4 * STEP_BYTES {
            self.reservation.set(self.used_bytes + STEP_BYTES);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, new_size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(new_size);
        }
        // SAFETY: the caller passes a live block of this allocator.
        let old_size = unsafe { RustAllocator::usable_size(block) };
        if !self.has_room_for(new_size.saturating_sub(old_size)) {
            return ptr::null_mut();
        }
        // SAFETY: as above. If there is no new block, the old one stays.
        let resized = unsafe { RustAllocator.realloc(block, new_size) };
        if !resized.is_null() {
            self.used_bytes -= old_size;
        }
        // SAFETY: the block has just been made.
        unsafe { self.counted(resized) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}

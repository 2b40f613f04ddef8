//! Instructions that are chosen when the program runs, so that one binary is quick on every processor.

/// Whether [`vectorized`] code may use AVX2, BMI2 and FMA.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") && has!("fma")
}

/// Runs a copy of `work` that was compiled for wide vectors, if there are such. Only what is inlined into the closure
/// gains, so mark it `#[inline(always)]`. Its output is an argument, so that the compiler knows that nothing else is
/// written.
#[inline(always)]
pub fn vectorized<O: ?Sized, T>(output: &mut O, work: impl FnOnce(&mut O) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,fma")]
        fn wide<O: ?Sized, T>(output: &mut O, work: impl FnOnce(&mut O) -> T) -> T {
            work(output)
        }
        // SAFETY: the processor has these features.
        return unsafe { wide(output, work) };
    }
    work(output)
}

/// A function of each item, by [`vectorized`] code.
#[inline(always)]
pub fn map<T: Copy, R: Copy>(items: &[T], map: impl FnMut(T) -> R) -> Vec<R> {
    let mut results = Vec::with_capacity(items.len());
    extend(&mut results, items, map);
    results
}

/// Appends a function of each item, by [`vectorized`] code.
#[inline(always)]
pub fn extend<T: Copy, R: Copy>(results: &mut Vec<R>, items: &[T], map: impl FnMut(T) -> R) {
    results.reserve(items.len());
    vectorized(
        results.spare_capacity_mut(),
        #[inline(always)]
        move |places| {
            let mut map = map;
            for (place, &item) in places.iter_mut().zip(items) {
                place.write(map(item));
            }
        },
    );
    // SAFETY: each item's result has been written. Zeroing them first would cost as much as most maps.
    unsafe { results.set_len(results.len() + items.len()) };
}

/// A function of each pair of items, by [`vectorized`] code.
#[inline(always)]
pub fn zip<A: Copy, B: Copy, R: Copy>(left: &[A], right: &[B], map: impl Fn(A, B) -> R) -> Vec<R> {
    assert_eq!(left.len(), right.len(), "each item needs a partner");
    let mut results = Vec::with_capacity(left.len());
    vectorized(
        results.spare_capacity_mut(),
        #[inline(always)]
        move |places| {
            for (place, (&left, &right)) in places.iter_mut().zip(left.iter().zip(right)) {
                place.write(map(left, right));
            }
        },
    );
    // SAFETY: each pair's result has been written.
    unsafe { results.set_len(left.len()) };
    results
}

/// The items at some places. Checking all the places first leaves the loop no branch.
#[inline]
pub fn gather<T: Copy>(items: &[T], places: &[u32]) -> Vec<T> {
    assert!(are_below(places, items.len()), "a place is past the items");
    // SAFETY: every place is below the length.
    map(places, |place| unsafe {
        *items.get_unchecked(place as usize)
    })
}

#[inline]
pub fn are_below(numbers: &[u32], limit: usize) -> bool {
    let greatest = vectorized(
        &mut (),
        #[inline(always)]
        |()| numbers.iter().fold(0, |greatest, &own| own.max(greatest)),
    );
    numbers.is_empty() || (greatest as usize) < limit
}

/// The least and the greatest item, if there is any.
#[inline]
pub fn bounds<T: Copy + Ord>(items: &[T]) -> Option<[T; 2]> {
    let &first = items.first()?;
    // The compiler vectorizes two numbers, but not an array of them.
    let widen = |(least, most): (T, T), &item: &T| {
        (
            if item < least { item } else { least },
            if item > most { item } else { most },
        )
    };
    let (least, most) = vectorized(
        &mut (),
        #[inline(always)]
        |()| items.iter().fold((first, first), widen),
    );
    Some([least, most])
}

/// Starts to load memory that will soon be read.
#[inline(always)]
pub fn prefetch<T>(item: *const T) {
    // SAFETY: a prefetch reads nothing that the program can see, at any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(item.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}

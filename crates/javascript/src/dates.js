// Local time for `Date`. QuickJS looks up the offset of a local time as if that were UTC, and so is an hour off for some hours
// around each change of the clocks. Here all ways from a local time to a moment go through `getTimezoneOffset` instead.
({ hidden }) => {
  const NativeDate = Date;
  const dates = Date.prototype;
  const DAY = 24 * 60 * 60 * 1000;

  const offsetAt = (moment) => new NativeDate(moment).getTimezoneOffset() * 60000;

  // A time that occurs twice is the earlier one, and one that is skipped has the offset from before.
  const fromLocal = (shown) => {
    const [before, after] = [shown - DAY, shown + DAY].map(offsetAt);
    const holds = (offset) => offsetAt(shown + offset) === offset;
    return shown + (!holds(before) && holds(after) ? after : before);
  };

  // It is ISO 8601 with no time, or it names a zone.
  const ABSOLUTE = /^([-+]\d\d)?\d{4}(-\d\d){0,2}$|\dZ$|\b(UTC?|GMT|Z|[ECMP][SD]T)\b|:\d\d(\.\d+)? ?([AP]M )?[-+]\d\d/;
  const parse = (given) => {
    const text = String(given).toUpperCase();
    if (ABSOLUTE.test(text)) return NativeDate.parse(text);
    return fromLocal(NativeDate.parse(text + (/\dT\d/.test(text) ? "Z" : " GMT")));
  };

  for (const part of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    const setInUtc = dates[`setUTC${part}`];
    hidden(dates, {
      [`set${part}`](...given) {
        const shown = new NativeDate(this.getTime() - offsetAt(this.getTime()));
        return this.setTime(fromLocal(setInUtc.apply(shown, given)));
      },
    });
  }

  const LocalDate = function Date(...given) {
    if (!new.target) return String(new NativeDate());
    if (given.length > 1) given = [fromLocal(NativeDate.UTC(...given))];
    return Reflect.construct(NativeDate, typeof given[0] === "string" ? [parse(given[0])] : given, new.target);
  };
  LocalDate.prototype = hidden(dates, { constructor: LocalDate });
  globalThis.Date = hidden(LocalDate, { now: NativeDate.now, UTC: NativeDate.UTC, parse });
};

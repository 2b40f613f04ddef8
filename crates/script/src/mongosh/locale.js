// QuickJS has no `Intl`, and its own `toLocaleString` and `localeCompare` give other results than mongosh. These give
// mongosh's in American English, and refuse the rest.
(shell) => {
  const { hidden, host } = shell;

  const allowOnly = (options, known, method) => {
    const other = Object.keys(options).find((name) => !known.includes(name));
    if (other) shell.refuse(`the option ${other} of ${method}`);
  };
  const checkLocale = (locale, method) => {
    if (![undefined, "default", "en", "en-US"].includes(locale)) shell.refuse(`${method} in the locale ${locale}`);
  };

  const collators = new Map();
  hidden(String.prototype, {
    localeCompare(other, locale = "en", options = {}) {
      const name = JSON.stringify([locale, options]);
      if (!collators.has(name)) {
        allowOnly(options, ["numeric", "sensitivity"], "localeCompare");
        const strength = { base: 1, case: 1, accent: 2 }[options.sensitivity] ?? 3;
        const caseLevel = options.sensitivity === "case";
        const collation = { locale: locale.split("-")[0], strength, caseLevel, numericOrdering: Boolean(options.numeric) };
        collators.set(name, host.collator(collation));
      }
      return collators.get(name)(String(this).toWellFormed(), String(other).toWellFormed());
    },
  });

  const grouped = (digits) => digits.replace(/\B(?=(\d{3})+$)/g, ",");

  // It rounds the number's shortest decimal form, half away from zero.
  const fixed = (magnitude, places) => {
    const [digits, exponent] = magnitude.toExponential().split("e");
    const shift = Number(exponent) + places - Math.max(digits.length - 2, 0);
    const whole = BigInt(digits.replace(".", ""));
    const unit = 10n ** BigInt(Math.abs(shift));
    return String(shift >= 0 ? whole * unit : (whole + unit / 2n) / unit).padStart(places + 1, "0");
  };
  hidden(Number.prototype, {
    toLocaleString(locale, options = {}) {
      checkLocale(locale, "toLocaleString");
      const isMoney = options.style === "currency" && options.currency === "USD";
      const known = ["minimumFractionDigits", "maximumFractionDigits", ...(isMoney ? ["style", "currency"] : [])];
      allowOnly(options, known, "toLocaleString");
      if (!isFinite(this)) return String(this).replace("Infinity", "∞");
      const least = options.minimumFractionDigits ?? Math.min(isMoney ? 2 : 0, options.maximumFractionDigits ?? 2);
      const most = options.maximumFractionDigits ?? Math.max(least, isMoney ? 2 : 3);
      const digits = fixed(Math.abs(this), most);
      const whole = grouped(digits.slice(0, digits.length - most));
      const fraction = digits.slice(digits.length - most).replace(/0+$/, "").padEnd(least, "0");
      return `${this < 0 ? "-" : ""}${isMoney ? "$" : ""}${whole}${fraction && "."}${fraction}`;
    },
  });

  hidden(BigInt.prototype, {
    toLocaleString(locale, options = {}) {
      checkLocale(locale, "toLocaleString");
      allowOnly(options, [], "toLocaleString");
      return grouped(String(this));
    },
  });

  const day = (date) => `${date.getMonth() + 1}/${date.getDate()}/${date.getFullYear()}`;
  const time = (date) => {
    const hour = date.getHours();
    return `${hour % 12 || 12}${date.toTimeString().slice(2, 8)} ${hour < 12 ? "AM" : "PM"}`;
  };
  const writers = { toLocaleDateString: day, toLocaleTimeString: time, toLocaleString: (date) => `${day(date)}, ${time(date)}` };
  for (const [method, write] of Object.entries(writers)) {
    hidden(Date.prototype, {
      [method](locale, options = {}) {
        checkLocale(locale, method);
        allowOnly(options, [], method);
        return isNaN(this) ? "Invalid Date" : write(this);
      },
    });
  }
};

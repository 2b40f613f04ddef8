// Errors with MongoDB's codes, as the host throws them too.
(shell) => {
  shell.fail = (code, message) => {
    throw Object.assign(new Error(message), { name: "MongoServerError", code });
  };
  shell.refuse = (what) => shell.fail(238, `aggrow does not support ${what}`);
};

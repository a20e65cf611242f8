// The one kind of error whose message is written for the user. Any other is a bug, and its text is not shown.

export const UNEXPECTED = "The console ran into a fault of its own. Try again, or reload the page.";

export class Problem extends Error {
  /** `field` is the id of the input at fault. `status` is the service's, if it answered. */
  constructor(message, { field, status } = {}) {
    super(message);
    Object.assign(this, { field, status });
  }
}

export function explain(error) {
  if (error instanceof Problem) return error.message;
  console.error(error);
  return UNEXPECTED;
}

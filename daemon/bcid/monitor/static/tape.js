// The last seconds of each channel, joined from overlapping pieces. What never arrived is NaN.

export const SECONDS = 5;

export class Tape {
  constructor({ channels, rate }) {
    this.channels = channels;
    this.rate = rate;
    this.end = -Infinity;
    this.length = Math.round(SECONDS * rate);
    this.rows = channels.map(() => new Float32Array(this.length).fill(NaN));
  }

  fits({ channels, rate, end }) {
    return rate === this.rate && end >= this.end && JSON.stringify(channels) === JSON.stringify(this.channels);
  }

  add({ end, microvolts }) {
    const shift = Math.min(Math.round((end - this.end) * this.rate), this.length);
    this.end = end;
    this.rows.forEach((row, index) => {
      const piece = microvolts[index];
      row.copyWithin(0, shift).fill(NaN, this.length - shift);
      row.set(piece, this.length - piece.length);
    });
  }
}

/* The device's end of boardcheck's serial link. boardcheck.h has its use and the wire format. */

#include "boardcheck.h"

enum { FORMAT_VERSION = 1, HEADER = 9, LONGEST = 250, CRC = 4 };

static const boardcheck_device *device;

/* A request, and then its reply. The first byte and the one after the CRC are for COBS. */
static uint8_t wire[1 + LONGEST + CRC + 1];
#define FRAME (wire + 1)
static size_t received, uncredited, reply_length;
/* How many of the next bytes that are put lie before the offset that was asked for. */
static uint32_t to_skip;

static uint8_t is_greeted, model_hash[32];
/* The inference whose outputs are in memory. */
static struct {
    uint8_t is_valid;
    uint32_t job, result, started, ended, output_crc;
} last;

/* Checksums */

static uint32_t crc32_of(uint32_t crc, const uint8_t *bytes, size_t count) {
    static const uint32_t of_nibble[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
        0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
    crc = ~crc;
    while (count--) {
        crc ^= *bytes++;
        crc = crc >> 4 ^ of_nibble[crc & 15];
        crc = crc >> 4 ^ of_nibble[crc & 15];
    }
    return ~crc;
}

static uint32_t crc32_of_tensors(const boardcheck_tensor *tensor, size_t count) {
    uint32_t crc = 0;
    for (; count--; tensor++) crc = crc32_of(crc, (const uint8_t *)tensor->data, tensor->bytes);
    return crc;
}

static uint32_t rotated(uint32_t word, int by) { return word >> by | word << (32 - by); }

static void sha256_block(uint32_t state[8], uint32_t words[16]) {
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int round = 0; round < 64; round++) {
        uint32_t *word = &words[round & 15];
        if (round >= 16) {
            uint32_t early = words[(round + 1) & 15], late = words[(round + 14) & 15];
            *word += (rotated(early, 7) ^ rotated(early, 18) ^ early >> 3) + words[(round + 9) & 15] +
                     (rotated(late, 17) ^ rotated(late, 19) ^ late >> 10);
        }
        uint32_t first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) +
                         constants[round] + *word;
        uint32_t second = (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static void hash_model(void) {
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    uint32_t words[16], word = 0, count = (uint32_t)device->model_bytes, padded = (count + 72) / 64 * 64;
    for (uint32_t at = 0; at < padded; at++) {
        word = word << 8 | (at < count ? ((const uint8_t *)device->model)[at] : at == count ? 0x80u : 0u);
        words[at / 4 % 16] = word;
        if (at == padded - 1) words[14] = count >> 29, words[15] = count << 3;
        if (at % 64 == 63) sha256_block(state, words);
    }
    for (int at = 0; at < 32; at++) model_hash[at] = (uint8_t)(state[at / 4] >> (24 - at % 4 * 8));
}

static void read_stated_hash(const char *hex) {
    for (int at = 0; hex && at < 64 && hex[at]; at++) {
        int digit = (hex[at] & 15) + (hex[at] > '9' ? 9 : 0);
        model_hash[at / 2] = (uint8_t)(model_hash[at / 2] << 4 | digit);
    }
}

/* Frames */

static uint32_t number_at(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static void put(uint32_t number, int size) {
    for (; size--; number >>= 8) {
        if (to_skip) to_skip--;
        else if (reply_length < LONGEST) FRAME[reply_length++] = (uint8_t)number;
    }
}

static void put_text(const char *text) {
    while (text && *text) put((uint8_t)*text++, 1);
    put(0, 1);
}

static void send_reply(void) {
    static const uint8_t zero = 0;
    uint32_t crc = crc32_of(0, FRAME, reply_length);
    size_t end = 1 + reply_length, code = 0;
    for (int size = CRC; size--; crc >>= 8) wire[end++] = (uint8_t)crc;
    wire[end] = 0;
    for (size_t at = 1; at <= end; at++) {
        if (wire[at] == 0) wire[code] = (uint8_t)(at - code), code = at;
    }
    device->write(&zero, 1);
    device->write(wire, end + 1);
}

static void send_status(int had_bytes) {
    reply_length = to_skip = 0;
    put('s', 1), put(FORMAT_VERSION, 1), put(is_greeted | (had_bytes ? 2u : 0u), 1);
    put(device->receive_buffer, 2);
    send_reply();
}

/* Undoes COBS, and returns the request's length without its CRC, or 0 if it is damaged. */
static size_t decode(size_t length) {
    if (length < 1 + HEADER + CRC || length >= sizeof wire) return 0;
    size_t at = 0;
    while (at < length) {
        size_t distance = wire[at];
        wire[at] = 0, at += distance;
    }
    size_t content = length - 1 - CRC;
    return at == length && crc32_of(0, FRAME, content) == number_at(FRAME + content) ? content : 0;
}

/* Requests */

static void put_sizes(const boardcheck_tensor *tensor, size_t count) {
    put((uint32_t)count, 4);
    for (; count--; tensor++) put((uint32_t)tensor->bytes, 4);
}

static void describe(uint32_t offset) {
    if (offset == 0) {
        if (device->model) hash_model();
        else read_stated_hash(device->model_sha256);
        is_greeted = 1, last.is_valid = 0;
    }
    to_skip = offset;
    for (int at = 0; at < 32; at++) put(model_hash[at], 1);
    put((uint32_t)device->model_bytes, 4), put(device->arena_bytes, 4);
    put(device->clock_hz, 4), put(device->clock(), 4);
    put((device->model ? 0u : 1u) | (device->reset_state ? 2u : 0u), 1);
    put_sizes(device->inputs, device->input_count), put_sizes(device->outputs, device->output_count);
    put_text(device->version), put_text(device->refusal), put_text(device->description);
}

static void take_inputs(uint32_t offset, const uint8_t *bytes, size_t count) {
    last.is_valid = 0;
    for (size_t index = 0; index < device->input_count && count; index++) {
        const boardcheck_tensor *input = &device->inputs[index];
        for (; offset < input->bytes && count; count--) ((uint8_t *)input->data)[offset++] = *bytes++;
        offset -= (uint32_t)input->bytes;
    }
}

static void put_outputs(uint32_t offset) {
    for (size_t index = 0; index < device->output_count && reply_length < LONGEST; index++) {
        const boardcheck_tensor *output = &device->outputs[index];
        while (offset < output->bytes && reply_length < LONGEST) put(((uint8_t *)output->data)[offset++], 1);
        offset -= (uint32_t)output->bytes;
    }
}

static void run(uint32_t job, uint32_t input_crc, size_t count) {
    if (!last.is_valid || last.job != job) {
        uint32_t total = 0;
        for (size_t index = 0; index < device->input_count; index++) {
            total += (uint32_t)device->inputs[index].bytes;
        }
        take_inputs(total - (uint32_t)count, FRAME + HEADER, count);
        if (crc32_of_tensors(device->inputs, device->input_count) != input_crc) {
            put(1, 1);
            return;
        }
        last.started = device->clock();
        last.result = (uint32_t)device->infer();
        last.ended = device->clock();
        last.output_crc = crc32_of_tensors(device->outputs, device->output_count);
        last.job = job, last.is_valid = 1;
    }
    put(0, 1), put(last.result, 4), put(last.started, 4), put(last.ended, 4), put(last.output_crc, 4);
    put_outputs(0);
}

/* Returns whether the request is one that the device serves now. */
static int serve(size_t length) {
    uint32_t job = number_at(FRAME + 1), argument = number_at(FRAME + 5);
    if (!is_greeted && (FRAME[0] != 'D' || argument != 0)) return 0;
    reply_length = HEADER, to_skip = 0;
    switch (FRAME[0]) {
    case 'D': describe(argument); break;
    case 'I': take_inputs(argument, FRAME + HEADER, length - HEADER); break;
    case 'R': run(job, argument, length - HEADER); break;
    case 'O': if (last.is_valid && last.job == job) put_outputs(argument); break;
    case 'Z': put(device->reset_state ? (uint32_t)device->reset_state() : 1u, 4); break;
    default: return 0;
    }
    FRAME[0] |= 'a' - 'A';
    send_reply();
    return 1;
}

void boardcheck_start(const boardcheck_device *started) {
    device = started;
    received = uncredited = 0;
    is_greeted = last.is_valid = 0;
    send_status(0);
}

void boardcheck_poll(void) {
    static const uint8_t credit[2] = {6, 0};
    for (int byte; device && (byte = device->read()) >= 0;) {
        if (byte == 0) {
            size_t length = decode(received);
            if (!length || !serve(length)) send_status(received > 0);
            received = uncredited = 0;
            continue;
        }
        if (received < sizeof wire) wire[received++] = (uint8_t)byte;
        if (device->receive_buffer && ++uncredited >= device->receive_buffer / 2u) {
            uncredited = 0;
            device->write(credit, sizeof credit);
        }
    }
}

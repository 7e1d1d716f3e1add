"""Small matrix files for the harness's tests, and what each must give."""

import struct

MAT, VEC = 1211216, 1211214

GENERAL = [[4, 0, 0.1], [-2.5, 5, 0], [0, 3e-120, 600]]
SYMMETRIC = [[4, -1.5, 0], [-1.5, 5, 0.1], [0, 0.1, 6]]
SKEW = [[0, 1.5, 0], [-1.5, 0, -0.1], [0, 0.1, 0]]

ENTRIES = "1 1 4\n2 1 -2.5\n2 2 5\n3 2 3e-120\n1 3 0.1\n3 3 600\n"
LOWER = "3 3 5\n1 1 4\n2 1 -1.5\n2 2 5\n3 2 0.1\n3 3 6\n"


def market(body, kind="coordinate real general"):
    return f"%%MatrixMarket matrix {kind}\n{body}".encode()


COMPLEX = market("2 2 2\n1 1 1 0\n2 2 1 0.5\n", "coordinate complex general")


def stored(dense, zeros=False):
    """The entries of a matrix, by row and column from 0."""
    rows = enumerate(dense)
    return {(i, j): value for i, row in rows for j, value in enumerate(row) if value or zeros}


class Binary:
    """PETSc's binary format, with indices of a struct code, i or q, and 1 or 2 reals a scalar."""

    def __init__(self, index, parts=1):
        self.index, self.parts = index, parts

    def pack(self, integers, values=()):
        reals = [part for value in values for part in (value.real, value.imag)[: self.parts]]
        return struct.pack(f">{len(integers)}{self.index}{len(reals)}d", *integers, *reals)

    def matrix(self, dense):
        entries = stored(dense)
        lengths = [sum(map(bool, row)) for row in dense]
        header = [MAT, len(dense), len(dense[0]), len(entries)]
        return self.pack([*header, *lengths, *(j for _, j in entries)], entries.values())

    def vector(self, values):
        return self.pack([VEC, len(values)], values)

    def objects(self, data):
        """The entries of each matrix, and the values of each vector."""
        offset = 0

        def take(count, code=self.index):
            nonlocal offset
            items = struct.unpack_from(f">{count}{code}", data, offset)
            offset += struct.calcsize(f">{count}{code}")
            return list(items)

        def scalars(count):
            return [complex(*take(self.parts, "d")) for _ in range(count)]

        while offset < len(data):
            kind, rows = take(2)
            if kind == VEC:
                yield scalars(rows)
                continue
            _, count = take(2)
            row_of = [i for i, length in enumerate(take(rows)) for _ in range(length)]
            places = zip(row_of, take(count), strict=True)
            yield dict(zip(places, scalars(count), strict=True))


def sound_files(binary):
    """By name: the contents, and the entries that they stand for."""
    plain = market(f"3 3 6\n{ENTRIES}")
    general, symmetric = stored(GENERAL), stored(SYMMETRIC)
    comments = f"% {'long ' * 1000}\n\n%\n 3\t3  6 \n\n% more\n{ENTRIES[:-1]} % last\n\n"
    fortran = "3 3 6\n1 1 0.4D+01\n2 1 -.25d1\n2 2 +5.\n3 2 0.3-119\n1 3 1.0E-001\n3 3 6D2\n"
    hermitian = "3 3 5\n1 1 4 0\n2 1 -1.5 0\n2 2 5 -0.0\n3 2 0.1 0\n3 3 6 0\n"
    upper = "3 3 5\n1 1 4\n1 2 -1.5\n2 2 5\n2 3 0.1\n3 3 6\n"
    by_column = "3 3\n4\n-2.5\n0\n0\n5\n3e-120\n0.1\n0\n600\n"
    imaginary = {"complex.mtx": (COMPLEX, stored([[1, 0], [0, 1 + 0.5j]]))}
    return (imaginary if binary.parts > 1 else {}) | {
        "plain.mtx": (plain, general),
        "no-extension": (plain, general),
        'quote",comma.mtx': (plain, general),
        "crlf.mtx": (plain.replace(b"\n", b"\r\n"), general),
        "cr.mtx": (plain.replace(b"\n", b"\r"), general),
        "bom.mtx": (b"\xef\xbb\xbf" + plain, general),
        "pasted.mtx": (plain.replace(b" ", "\u00a0".encode()), general),
        "unended.mtx": (plain.rstrip(), general),
        "UPPER.MTX": (plain.upper(), general),
        "lower.mtx": (plain.lower(), general),
        "comments.mtx": (market(comments), general),
        "fortran.mtx": (market(fortran), general),
        "repeated.mtx": (market(f"3 3 8\n2 1 1\n{ENTRIES}2 1 0.5\n"), general | {(1, 0): -1}),
        "zero.mtx": (market(f"3 3 7\n{ENTRIES}3 1 0.0\n"), general | {(2, 0): 0}),
        "symmetric.mtx": (market(LOWER, "coordinate real symmetric"), symmetric),
        "symmetric-upper.mtx": (market(upper, "coordinate real symmetric"), symmetric),
        "hermitian.mtx": (market(hermitian, "coordinate complex Hermitian"), symmetric),
        "skew.mtx": (
            market("3 3 2\n2 1 -1.5\n3 2 0.1\n", "coordinate real skew-symmetric"),
            stored(SKEW),
        ),
        "pattern.mtx": (
            market("2 2 2\n1 1\n2 1\n", "coordinate pattern symmetric"),
            stored([[1, 1], [1, 0]]),
        ),
        "integer.mtx": (
            market("2 2 2\n1 2 -7\n2 1 9007199254740991\n", "coordinate integer general"),
            stored([[0, -7], [2**53 - 1, 0]]),
        ),
        "array.mtx": (market(by_column, "array real general"), stored(GENERAL, zeros=True)),
        "array-symmetric.mtx": (
            market("3 3\n4\n-1.5\n0\n5\n0.1\n6\n", "array real symmetric"),
            stored(SYMMETRIC, zeros=True),
        ),
        "array-skew.mtx": (
            market("3 3\n-1.5\n0\n0.1\n", "array real skew-symmetric"),
            stored(SKEW) | {(2, 0): 0, (0, 2): 0},
        ),
        "binary.dat": (binary.matrix(GENERAL), general),
    }


def unsolvable_files(binary):
    """By name: the contents, and a pattern for the message after the name."""
    other = Binary("q" if binary.index == "i" else "i", binary.parts)
    scalars = Binary(binary.index, 3 - binary.parts).matrix(GENERAL)
    imaginary = {"complex.mtx": (COMPLEX, ":4: the values are complex")}
    return (imaginary if binary.parts == 1 else {}) | {
        "wide.mtx": (market("2 3 2\n1 1 1\n2 3 1\n"), ": the matrix is 2 by 3, and only lsqr"),
        "packed.mtx.gz": (b"\x1f\x8b\x08\x00", ": the file is compressed"),
        "scalars.dat": (scalars, f": the values are {'complex' if binary.parts == 1 else 'real'}"),
        "vector.dat": (binary.vector([1, 2, 3]), ": the file holds a vector"),
        "indices.dat": (other.matrix(GENERAL), r": the indices have \d\d bits"),
        "dense.dat": (binary.pack([MAT, 1, 1, -1], [1]), ": the matrix is in the native dense"),
    }


def damaged_files(binary):
    """By name: the contents, and a pattern for the message after the name."""

    def entry(line, kind="coordinate real general"):
        return market(f"3 3 2\n2 1 4\n{line}\n", kind)

    def csr(*integers, values=(1, 2)):
        return binary.pack([MAT, *integers], values)

    huge, byte = 2_000_000_000, r": byte \d+: "
    return {
        "empty.mtx": (b"", ":1: the file is empty"),
        "bare.mtx": (f"3 3 6\n{ENTRIES}".encode(), ":1: this is neither"),
        "utf16.mtx": (market("").decode().encode("utf-16"), ":1: .*must be ASCII or UTF-8"),
        "field.mtx": (market("", "coordinate quaternion general"), ':1: "quaternion" is not'),
        "banner.mtx": (market("", "coordinate real"), ":1: the first line must have five"),
        "sizeless.mtx": (market("% only this\n"), ":2: the file ends before the line of sizes"),
        "sizes.mtx": (market("3 3\n1 1 4\n"), ":2: the line of sizes has 2 words, and needs 3"),
        "negative.mtx": (market("-3 3 1\n1 1 4\n"), ":2: the number of rows is -3"),
        "short.mtx": (market(f"3 3 7\n{ENTRIES}"), ":8: the file ends after 6 of its 7"),
        "long.mtx": (market(f"3 3 5\n{ENTRIES}"), ":8: there are more entries than the 5"),
        "cut.mtx": (entry("3 3"), ":4: the entry has 2 words, and needs 3"),
        "row.mtx": (entry("4 1 1"), ":4: the row is 4, and must be from 1 to 3"),
        "column.mtx": (entry("1 0 1"), ":4: the column is 0, and must be from 1 to 3"),
        "index.mtx": (entry("1.5 1 1"), ':4: the row is "1.5", which is not a whole'),
        "comma.mtx": (entry("1 1 2,5"), ':4: the value "2,5" is not a number'),
        "exponent.mtx": (entry("1 1 2.5D"), ':4: the value "2.5D" is not a number'),
        "nan.mtx": (entry("1 1 NaN"), ":4: the value NaN is not finite"),
        "overflow.mtx": (entry("1 1 1e999"), ":4: the value 1e999 is not finite"),
        "line.mtx": (entry("1 1 " + "1" * 2000), ":4: the line is too long"),
        "fraction.mtx": (entry("1 1 2.5", "coordinate integer general"), ":4: .*says integer"),
        "triangles.mtx": (entry("1 2 4", "coordinate real symmetric"), ":4: .*both sides"),
        "diagonal.mtx": (entry("1 1 4", "coordinate real skew-symmetric"), ":4: .*its diagonal"),
        "oblong.mtx": (market("3 2 0\n", "coordinate real symmetric"), ":2: .*needs it square"),
        "rows.mtx": (market(f"{huge} {huge} 1\n1 1 4\n"), ":2: .*far too many for 1 entries"),
        "digits.mtx": (market(f"{10**30} 3 1\n1 1 4\n"), ":2: the number of rows is 10000"),
        "entries.mtx": (market(f"{huge} {huge} {huge**2}\n1 1 4\n"), ":3: the file ends after 1 "),
        "array.mtx": (market(f"{huge} {huge}\n4\n", "array real general"), ":3: .*ends after 1 "),
        "header.dat": (csr(2, values=()), byte + "the file ends too soon"),
        "negative.dat": (csr(-2, 2, 2, 1, 1, 0, 1), byte + "the matrix is -2 by 2"),
        "rows.dat": (csr(huge, 2, 2, 1, 1, 0, 1), byte + ".*do not fit in a file"),
        "columns.dat": (csr(2, huge, 2, 1, 1, 0, 1), byte + ".*far too many for 2 entries"),
        "entries.dat": (csr(2, 2, huge, 1, 1, 0, 1), byte + ".*do not fit in a file"),
        "length.dat": (csr(2, 2, 2, -1, 3, 0, 1), byte + "row 0 has the length -1"),
        "sum.dat": (csr(2, 2, 2, 1, 2, 0, 1), byte + "the rows have 3 entries"),
        "column.dat": (csr(2, 2, 2, 1, 1, 0, 2), byte + "row 1 has the column 2"),
        "order.dat": (csr(2, 2, 2, 2, 0, 1, 0), byte + "row 0 has the column 0"),
        "short.dat": (
            binary.matrix(GENERAL)[:-3],
            byte + f"6 values .* has {48 * binary.parts - 3} left",
        ),
        "nan.dat": (csr(2, 2, 2, 1, 1, 0, 1, values=(1, float("nan"))), byte + ".*not finite"),
        "rhs.dat": (
            binary.matrix(GENERAL) + binary.vector([1, 2]),
            byte + "the right-hand side has 2 rows, and the matrix has 3",
        ),
    }

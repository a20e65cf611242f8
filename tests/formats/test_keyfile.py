from keyrange.keyfile import Keyfile


def test_a_keyfile_that_a_release_wrote_on_its_own_is_read(release):
    file = Keyfile(release / "fruit.keyfile")
    ranges = {name: list(file.scan(extent)) for name, extent in file.extents().items()}
    assert ranges == {b"fruit": [(b"apple", b"1"), (b"apricot", b"2")], b"nothing": []}

"""Talking to the programs that the `python` fixture starts."""


def set_off(processes):
    """Wait until each has printed "ready", then give each the line that it waits for."""
    for process in processes:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
    for process in processes:
        print(file=process.stdin, flush=True)
    return processes


def output_of(process):
    output, complaints = process.communicate()
    assert (process.returncode, complaints) == (0, "")
    return output

import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.formats.torque.submission.directives import read_directive

FLAGS = {f"-{letter}": True for letter in "AFJMNSWacejklmopqrtv"} | {"-V": False, "-h": False}
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def words(text):
    return [word for option in read_directive(text, FLAGS).options for word in option if word]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("", ""),
        ("-joe -Vh -Nx", "-j oe -V -h -N x"),
        ("–l nodes=1 —q batch", "-l nodes=1 -q batch"),
        ("\udc96N \udc93wave\udc94", "-N wave"),
        ("- l nodes=2", "-l nodes=2"),
        ("-N “wave” -A ‘lab 4’", "-N wave -A 'lab 4'"),
        ("-N „wave“", "-N wave"),
        ("-N ana’s", "-N ana’s"),
        ('-N="wave"', "-N wave"),
        ("-N = wave", "-N wave"),
        ("-p -20 -r n", "-p -20 -r n"),
        ("-p –20 -t 1–9", "-p -20 -t 1-9"),
        ("-o a–b.log", "-o a–b.log"),
        (r"-o my\ file", "-o 'my file'"),
        ("-N run#2", "-N 'run#2'"),
        ("-N x # don't use -q long", "-N x"),
        ("-l walltime=1:00:00#an hour", "-l walltime=1:00:00"),
        ("-l nodes=2#excl", "-l 'nodes=2#excl'"),
        ("-V#all", "-V"),
        ("-l nodes=1:ppn=4 一台机器", "-l nodes=1:ppn=4"),
        ("-l nodes=1：ppn=4，mem=1gb", "-l nodes=1:ppn=4,mem=1gb"),
        ("-N x le nom d'un job \udce9crit", "-N x"),
        ("-N x - the name", "-N x"),
        ("-N x " + "要求".encode("shift_jis").decode(errors="surrogateescape"), "-N x"),
        ("-l nodes=1:ppn=2, two cores", "-l nodes=1:ppn=2,"),
        ("-l nodes=1:ppn=2 : one node", "-l nodes=1:ppn=2"),
        ("-l walltime=1:00:00 = one hour", "-l walltime=1:00:00"),
        ("-l nodes = 1 : ppn = 2 , mem= 4 GB -j oe", "-l nodes=1:ppn=2,mem=4GB -j oe"),
        ("-l mem=4gb b is for bytes", "-l mem=4gb"),
        ("-l walltime= -q batch", "-l walltime= -q batch"),
        ("-W depend=afterok: 12, afterany:13", "-W depend=afterok:12,afterany:13"),
        ("-M ana@lab, bo@lab who gets mail", "-M ana@lab,bo@lab"),
        ("-m a b e -M ana", "-m abe -M ana"),
        ("-m abe  a=abort, b=begin, e=end", "-m abe"),
        ("-j oe   oe=merge", "-j oe"),
        ("-l mem=4gb mem 4 GB on each node", "-l mem=4gb"),
        ("-l nodes=2 nodes 2", "-l nodes=2"),
        ("-N x the name # was mem=4gb", "-N x"),
        ("-m e a mail at the end", "-m e"),
        ("-t 1-4, 9 %2", "-t 1-4,9%2"),
        ("-t 1-4 - four tasks", "-t 1-4"),
        ("-l nodes=1 mem=4gb -q long", "-l nodes=1,mem=4gb -q long"),
        ("-l nodes=1 ppn=4 Walltime=60", "-l nodes=1:ppn=4,Walltime=60"),
        ("-v A=1 B='x y'", "-v 'A=1,B=x y'"),
        ("-W umask=027 depend=afterok:1", "-W umask=027,depend=afterok:1"),
        ("-M ana@lab bo@lab", "-M ana@lab,bo@lab"),
        (r"-W group_list=AD\hpc", r"-W 'group_list=AD\hpc'"),
        ("-v A = 1, B, C=3", "-v A=1,B,C=3"),
        ("-v A='x,y',B=2", r"-v 'A=x\,y,B=2'"),
        ('-v "A=1,B=2"', "-v A=1,B=2"),
        ('-F "-h \\"a b\\""', "-F '-h \"a b\"'"),
    ],
)
def test_a_line_as_people_type_it_reads_like_the_clean_one(typed, clean):
    assert words(f" {typed}") == shlex.split(clean)
    assert read_directive(f" {typed}", FLAGS).warnings == []


@pytest.mark.parametrize(
    ("typed", "clean", "named"),
    [
        ("-j oe merges -o and -e", "-j oe", "merges -o and -e"),
        ("-N x (see qsub -h )", "-N x", "see qsub -h"),
        ("-N my job -q long", "-N my -q long", "'job' is ignored"),
        ("-l nodes=1:ppn=2 (ppn=cores per node)", "-l nodes=1:ppn=2", "ppn=cores"),
        ("settings end here", "", "settings end here"),
    ],
)
def test_nothing_that_might_be_meant_is_dropped_in_silence(typed, clean, named):
    assert words(typed) == clean.split()
    [warning] = read_directive(typed, FLAGS).warnings
    assert named in warning


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("-Y foo", "invalid option -Y"),
        ("--time=1:00", "invalid option --time"),
        ("mem=30gb", "write -l mem=30gb"),
        ("nodes = 1:ppn=2", "write -l nodes=1:ppn=2"),
        ("walltime 1:00:00", "write -l walltime=1:00:00"),
        ("mem=30gb -q long", "write -l mem=30gb"),
        ("-q long mem=30gb", "write -l mem=30gb"),
        ("depend=afterok:1", "write -W depend=afterok:1"),
        ("-1 mem=4gb", "write -l mem=4gb"),
        ("1 mem=4gb", "write -l mem=4gb"),
        ("-| mem=4gb", "write -l mem=4gb"),
        ('"-l mem=4gb"', "remove the quotes"),
        ("'-l mem=4gb'", "remove the quotes"),
        ("“-q long”", "remove the quotes"),
        ('"mem=4gb"', "write -l mem=4gb,"),
        ("-N my job mem=30gb", "write -l mem=30gb"),
        ("-N my job depend=afterok:1", "write -W depend=afterok:1"),
        ("-m abe a=abort mem=4gb", "write -l mem=4gb"),
        ("-m abe waltime=60", "'waltime=60' is not an option"),
        ("-l mem=1gb and walltime=1:00:00", "write -l walltime=1:00:00"),
        ("-l mem=1gb and walltime 1:00:00", "write -l walltime=1:00:00"),
        ("-l nodes=1 with ppn=4", "write -l nodes=N:ppn=4"),
        ("-l nodes=1:ppn=2 :bigmem", "a blank parts ':bigmem'"),
        ("-l walltime=1:00:00 mem 4gb", "write -l mem=4gb"),
        ("-l walltime=1:00:00 nodes 2", "write -l nodes=2"),
        ("l nodes=2", "write -l nodes=2"),
        ("N relax", "write -N relax"),
        ("-l nodes=1 waltime=60", "'waltime=60' is not an option"),
        ("-l nodes=1 was -l nodes=8", "put # before a remark"),
        ("-N x the name -l mem=4gb the memory", "put # before a remark"),
        ("-W depend=afterok:1.head 2.head", "join it with a colon"),
        ("-t 1 5 9", "join it with a comma"),
        ("-N", "-N needs a value"),
        ("-A # none yet", "-A needs a value"),
        ("-N -q batch", "-N needs a value"),
        ('-N "wave', "never closed"),
    ],
)
def test_a_wrong_line_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValueError, match=cause):
        read_directive(typed, FLAGS)


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from(["-A", "-o", "-F"]), st.from_regex(r"\w[ -~]*", fullmatch=True))
    )
)
def test_options_quoted_for_a_shell_read_back(options):
    line = shlex.join(word for option in options for word in option)
    assert read_directive(line, FLAGS).options == options


@seeded
@given(st.lists(st.sampled_from([*FLAGS, *" ,:=#\\'\"–“”’-"]) | st.text(max_size=3)).map("".join))
def test_no_text_crashes_the_reader(text):
    with suppress(ValueError):
        assert all(flag in FLAGS for flag, _ in read_directive(text, FLAGS).options)

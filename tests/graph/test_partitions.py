from npuscope.graph.builder import ModelBuilder
from npuscope.graph.partitions import partitions


def test_a_partition_takes_every_ready_operator_and_names_the_data_at_its_edges():
    builder = ModelBuilder()
    image = builder.input((1, 4, 4, 4), name="image")
    middle = builder.conv(builder.conv(image, 4, name="first"), 4, name="middle")
    graph = builder.build(builder.add(middle, builder.conv(image, 4, name="side"), name="sum"))
    found = [
        [[each.name for each in part] for part in partition]
        for partition in partitions(graph.main, [True, False, True, True])
    ]
    assert found == [
        [["first", "side"], ["image"], ["first", "side"]],
        [["sum"], ["middle", "side"], ["sum"]],
    ]

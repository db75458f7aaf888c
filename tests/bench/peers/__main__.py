from tests.bench.peers import main

main()

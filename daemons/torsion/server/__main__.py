from torsion.runtime.daemon import SERVER
from torsion.server.daemon import serve


def main() -> None:
    SERVER.run(serve)


if __name__ == "__main__":
    main()

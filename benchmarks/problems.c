#include "problems.h"

#define MAX_ROW 20000

typedef struct Mesh Mesh;

typedef struct {
  const char *name;
  double      nodes; /* at full size */
  int         unknowns, dimension;
  PetscErrorCode (*prepare)(Mesh *);
  int (*row)(const Mesh *, PetscInt, PetscInt[], PetscScalar[]);
} Kind;

struct Mesh {
  const Kind *kind;
  PetscInt    side, nodes;
  double     *coefficient;      /* by node, or by element */
  double      element[24][24];  /* stiffness */
  double (*point)[3], radius;   /* of a cloud */
  PetscInt *first, *neighbours; /* points by cell, or a graph's adjacency */
  PetscInt *number, *inverse;   /* a renumbering */
};

double ProblemNoise(uint64_t key)
{
  key = (key + 1) * 0x9e3779b97f4a7c15;
  key = (key ^ key >> 32) * 0xd6e8feb86659fd93;
  key = (key ^ key >> 32) * 0xd6e8feb86659fd93;
  return (double)((key ^ key >> 32) >> 11) * 0x1p-53;
}

/* The imaginary part is dropped if scalars are real. */
static PetscScalar Scalar(double real, double imaginary)
{
#if defined(PETSC_USE_COMPLEX)
  return PetscCMPLX(real, imaginary);
#else
  return real;
#endif
}

PetscScalar ProblemPhase(PetscInt unknown)
{
  const double angle = PetscDefined(USE_COMPLEX) ? 2 * PETSC_PI * ProblemNoise(~(uint64_t)unknown) : 0;

  return Scalar(cos(angle), sin(angle));
}

PetscErrorCode ProblemFill(Vec v, int seed)
{
  PetscScalar *values;
  PetscInt     first, end;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(v, &first, &end));
  PetscCall(VecGetArrayWrite(v, &values));
  for (PetscInt i = first; i < end; i++) {
    const uint64_t key = ((uint64_t)(seed + 1) << 40) + (uint64_t)i;

    values[i - first] = Scalar(ProblemNoise(key), ProblemNoise(~key));
  }
  PetscCall(VecRestoreArrayWrite(v, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static double Wave(double x, int direction)
{
  return sin(2 * PETSC_PI * x + 0.7 * (direction + 1));
}

/* Varies smoothly over two decades, with 20% noise */
static double Coefficient(double wave, PetscInt key)
{
  return exp(M_LN10 * wave) * (0.8 + 0.4 * ProblemNoise((uint64_t)key));
}

static PetscErrorCode GridCoefficients(Mesh *mesh, PetscInt side)
{
  const PetscInt layers = mesh->kind->dimension == 3 ? side : 1;
  double        *wave;

  PetscFunctionBeginUser;
  PetscCall(PetscMalloc1(side, &wave));
  PetscCall(PetscMalloc1(side * side * layers, &mesh->coefficient));
  for (PetscInt i = 0; i < side; i++) wave[i] = Wave((double)i / (double)side, 0);
  for (PetscInt line = 0; line < side * layers; line++) {
    const double across = Wave((double)(line % side) / (double)side, 1) * (layers > 1 ? Wave((double)(PetscInt)(line / side) / (double)side, 2) : 1);

    for (PetscInt i = 0; i < side; i++) mesh->coefficient[line * side + i] = Coefficient(wave[i] * across, line * side + i);
  }
  PetscCall(PetscFree(wave));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrepareVolumes(Mesh *mesh)
{
  return GridCoefficients(mesh, mesh->side);
}

/* Finite volumes with Dirichlet faces, and an upwind flow along each axis */
static int VolumeRow(const Mesh *mesh, PetscInt row, double flow, double stretch, PetscInt columns[], PetscScalar values[])
{
  const int      dimension = mesh->kind->dimension;
  const PetscInt stride[]  = {1, mesh->side, mesh->side * mesh->side};
  const double   own       = mesh->coefficient[row];
  double         diagonal  = 0;
  int            count = 0, centre = 0;

  for (int face = -dimension; face <= dimension; face++) {
    if (!face) {
      centre           = count;
      columns[count++] = row;
      continue;
    }
    const PetscInt step = stride[abs(face) - 1], at = row / step % mesh->side, column = face < 0 ? row - step : row + step;
    const double   upwind = face < 0 ? flow / -face : 0, area = abs(face) == dimension ? stretch : 1;
    if (at == (face < 0 ? 0 : mesh->side - 1)) diagonal += 2 * area * own + upwind;
    else {
      const double weight = 2 * area * (own * mesh->coefficient[column]) / (own + mesh->coefficient[column]) + upwind;

      diagonal += weight;
      columns[count]  = column;
      values[count++] = -weight;
    }
  }
  values[centre] = diagonal;
  return count;
}

static int DiffusionRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  return VolumeRow(mesh, row, 0, 1, columns, values);
}

/* Cells that are ten times as thin in the last direction */
static int StretchedRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  return VolumeRow(mesh, row, 0, 100, columns, values);
}

static int ConvectionRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  return VolumeRow(mesh, row, 0.3, 1, columns, values);
}

/* The cube is cut into 8^3 boxes. Half of them, at random, hold a ball that conducts a million times better. */
static PetscErrorCode PrepareInclusions(Mesh *mesh)
{
  const PetscInt n = mesh->side, boxes = 8;

  PetscFunctionBeginUser;
  PetscCall(PrepareVolumes(mesh));
  for (PetscInt node = 0; node < mesh->nodes; node++) {
    uint64_t key      = 1 << 20;
    double   distance = 0;

    for (PetscInt d = 0, rest = node; d < 3; d++, rest /= n) {
      const double x = ((double)(rest % n) + 0.5) * (double)boxes / (double)n;

      key = key * boxes + (uint64_t)x;
      distance += PetscSqr(x - floor(x) - 0.5);
    }
    if (ProblemNoise(2 * key) < 0.5 && sqrt(distance) < 0.2 + 0.2 * ProblemNoise(2 * key + 1)) mesh->coefficient[node] *= 1e6;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Writes the row whose entries, on the 5 by 5 nodes around its own, are those that are not zero. */
static int PatchRow(const Mesh *mesh, PetscInt row, double patch[5][5], PetscInt columns[], PetscScalar values[])
{
  const PetscInt n     = mesh->side;
  int            count = 0;

  for (int near = 0; near < 25; near++) {
    const PetscInt x = row % n + near % 5 - 2, y = row / n + near / 5 - 2;

    if (x < 0 || y < 0 || x >= n || y >= n || patch[near / 5][near % 5] == 0) continue;
    columns[count]  = x + n * y;
    values[count++] = patch[near / 5][near % 5];
  }
  return count;
}

/* A simply supported plate: L D L, with L the 5-point Laplacian and D the stiffness */
static int PlateRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const int      dx[] = {0, -1, 0, 1, 0}, dy[] = {-1, 0, 0, 0, 1}, weight[] = {-1, -1, 4, -1, -1};
  const PetscInt n           = mesh->side;
  double         patch[5][5] = {{0}};

  for (int i = 0; i < 5; i++) {
    const PetscInt x = row % n + dx[i], y = row / n + dy[i];

    if (x < 0 || y < 0 || x == n || y == n) continue;
    for (int j = 0; j < 5; j++) patch[2 + dy[i] + dy[j]][2 + dx[i] + dx[j]] += weight[i] * weight[j] * mesh->coefficient[x + n * y];
  }
  return PatchRow(mesh, row, patch, columns, values);
}

/* Diffusion on biquadratic elements, so rows have 9, 15 or 25 entries. The nodes around the grid are fixed. */
static int QuadraticRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const double   stiffness[3][3] = {{7, -8, 1}, {-8, 16, -8}, {1, -8, 7}}, mass[3][3] = {{4, 2, -1}, {2, 16, 2}, {-1, 2, 4}};
  const PetscInt n = mesh->side, x = row % n + 1, y = row / n + 1;
  double         patch[5][5] = {{0}};

  for (PetscInt ey = (y - 1) / 2; ey <= y / 2; ey++) {
    for (PetscInt ex = (x - 1) / 2; ex <= x / 2; ex++) {
      const double   coefficient = mesh->coefficient[PetscMin(2 * ex, n - 1) + n * PetscMin(2 * ey, n - 1)];
      const PetscInt a = x - 2 * ex, b = y - 2 * ey;

      for (int j = 0; j < 3; j++) {
        for (int i = 0; i < 3; i++) patch[2 + j - b][2 + i - a] += coefficient * (1.1 * stiffness[a][i] * mass[b][j] + mass[a][i] * stiffness[b][j]);
      }
    }
  }
  return PatchRow(mesh, row, patch, columns, values);
}

static PetscErrorCode PrepareShuffled(Mesh *mesh)
{
  PetscFunctionBeginUser;
  PetscCall(PrepareVolumes(mesh));
  PetscCall(PetscMalloc2(mesh->nodes, &mesh->number, mesh->nodes, &mesh->inverse));
  for (PetscInt i = 0; i < mesh->nodes; i++) {
    const PetscInt j = (PetscInt)(ProblemNoise(~(uint64_t)i) * (double)(i + 1));

    mesh->number[i] = i;
    mesh->number[i] = mesh->number[j];
    mesh->number[j] = i;
  }
  for (PetscInt i = 0; i < mesh->nodes; i++) mesh->inverse[mesh->number[i]] = i;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static int ShuffledRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const int count = DiffusionRow(mesh, mesh->inverse[row], columns, values);

  for (int k = 0; k < count; k++) columns[k] = mesh->number[columns[k]];
  PetscCallAbort(PETSC_COMM_SELF, PetscSortIntWithScalarArray(count, columns, values));
  return count;
}

/* The integral over a brick of (d/dx_i of shape a) (d/dx_j of shape b). Unequal sides keep entries from cancelling. */
static double GradientProduct(int a, int b, int i, int j)
{
  const double side[]  = {1, 1.1, 1.2};
  double       product = 1;

  for (int d = 0; d < 3; d++) {
    const double slopeA = a >> d & 1 ? 1 : -1, slopeB = b >> d & 1 ? 1 : -1;

    if (d == i && d == j) product *= slopeA * slopeB / side[d];
    else if (d == i || d == j) product *= (d == i ? slopeA : slopeB) / 2;
    else product *= side[d] * (slopeA == slopeB ? 1.0 / 3 : 1.0 / 6);
  }
  return product;
}

/* Trilinear elements for diffusion, or for elasticity with a Poisson ratio of 0.3 */
static PetscErrorCode PrepareElements(Mesh *mesh)
{
  const int    unknowns = mesh->kind->unknowns;
  const double lambda   = 1.5;

  PetscFunctionBeginUser;
  for (int r = 0; r < 8 * unknowns; r++) {
    for (int c = 0; c < 8 * unknowns; c++) {
      const int a = r / unknowns, b = c / unknowns, i = r % unknowns, j = c % unknowns;
      double    value = unknowns > 1 ? lambda * GradientProduct(a, b, i, j) + GradientProduct(a, b, j, i) : 0;

      for (int d = 0; d < 3 && i == j; d++) value += GradientProduct(a, b, d, d);
      mesh->element[r][c] = value;
    }
  }
  PetscCall(GridCoefficients(mesh, mesh->side + 1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The nodes on the faces are fixed, and left out. */
static int ElementRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const int      unknowns = mesh->kind->unknowns;
  const PetscInt n = mesh->side, node = row / unknowns, at[] = {node % n, node / n % n, node / n / n};
  double         sum[27][3] = {{0}};
  int            count      = 0;

  for (int e = 0; e < 8; e++) {
    const double coefficient = mesh->coefficient[at[0] + (e & 1) + (n + 1) * (at[1] + (e >> 1 & 1) + (n + 1) * (at[2] + (e >> 2)))];

    for (int b = 0; b < 8; b++) {
      const int near = (e & 1) + (b & 1) + 3 * ((e >> 1 & 1) + (b >> 1 & 1)) + 9 * ((e >> 2) + (b >> 2));

      for (int j = 0; j < unknowns; j++) sum[near][j] += coefficient * mesh->element[(PetscInt)(7 - e) * unknowns + row % unknowns][b * unknowns + j];
    }
  }
  for (int near = 0; near < 27; near++) {
    const PetscInt x = at[0] + near % 3 - 1, y = at[1] + near / 3 % 3 - 1, z = at[2] + near / 9 - 1;

    if (x < 0 || y < 0 || z < 0 || x == n || y == n || z == n) continue;
    for (int j = 0; j < unknowns; j++) {
      columns[count]  = (x + n * (y + n * z)) * unknowns + j;
      values[count++] = sum[near][j];
    }
  }
  return count;
}

static PetscInt CellOf(const Mesh *mesh, const double point[3])
{
  const double n = (double)mesh->side;

  return (PetscInt)(point[0] * n) + mesh->side * ((PetscInt)(point[1] * n) + mesh->side * (PetscInt)(point[2] * n));
}

/* Random points in the unit cube, numbered by cell, each joined to the 15 or so within a radius */
static PetscErrorCode PrepareCloud(Mesh *mesh)
{
  PetscFunctionBeginUser;
  mesh->radius = cbrt(15 / (4 * PETSC_PI / 3 * (double)mesh->nodes));
  mesh->side   = PetscMax((PetscInt)(1 / mesh->radius), 1);

  const PetscInt cells = mesh->side * mesh->side * mesh->side;
  PetscCall(PetscCalloc1(cells + 2, &mesh->first));
  PetscCall(PetscMalloc1(mesh->nodes, &mesh->point));
  PetscCall(PetscMalloc1(mesh->nodes, &mesh->coefficient));
  for (int pass = 0; pass < 2; pass++) {
    for (PetscInt i = 0; i < mesh->nodes; i++) {
      const uint64_t key     = ((uint64_t)1 << 50) + 3 * (uint64_t)i;
      const double   point[] = {ProblemNoise(key), ProblemNoise(key + 1), ProblemNoise(key + 2)};

      if (!pass) mesh->first[CellOf(mesh, point) + 2]++;
      else {
        const PetscInt at = mesh->first[CellOf(mesh, point) + 1]++;

        memcpy(mesh->point[at], point, sizeof(point));
        mesh->coefficient[at] = Coefficient(Wave(point[0], 0) * Wave(point[1], 1) * Wave(point[2], 2), at);
      }
    }
    for (PetscInt cell = 0; cell < cells && !pass; cell++) mesh->first[cell + 2] += mesh->first[cell + 1];
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Adds the entries that join a row to a node. Several unknowns are coupled by a fixed positive definite matrix. */
static int AddNode(const Mesh *mesh, PetscInt row, PetscInt node, double weight, PetscInt columns[], PetscScalar values[])
{
  const int unknowns = mesh->kind->unknowns;

  for (int j = 0; j < unknowns; j++) {
    columns[j] = node * unknowns + j;
    values[j]  = weight * (j == row % unknowns ? 1 : 0.3 / (double)(1 + j + row % unknowns));
  }
  return unknowns;
}

/* Points near the faces are held, and all very weakly, since a few have no neighbours. */
static int CloudRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const PetscInt n = mesh->side, node = row / mesh->kind->unknowns;
  const double  *p = mesh->point[node], own = mesh->coefficient[node];
  const PetscInt cell = CellOf(mesh, p), x = cell % n, y = cell / n % n, z = cell / n / n;
  double         diagonal = own * (x && y && z && x < n - 1 && y < n - 1 && z < n - 1 ? 1e-4 : 1);
  int            count = 0, centre = 0;

  for (PetscInt k = PetscMax(z - 1, 0); k <= PetscMin(z + 1, n - 1); k++) {
    for (PetscInt j = PetscMax(y - 1, 0); j <= PetscMin(y + 1, n - 1); j++) {
      const PetscInt line = n * (j + n * k);

      for (PetscInt other = mesh->first[line + PetscMax(x - 1, 0)]; other < mesh->first[line + PetscMin(x + 2, n)]; other++) {
        const double *q = mesh->point[other], weight = 2 * (own * mesh->coefficient[other]) / (own + mesh->coefficient[other]);

        if (PetscSqr(p[0] - q[0]) + PetscSqr(p[1] - q[1]) + PetscSqr(p[2] - q[2]) > PetscSqr(mesh->radius)) continue;
        if (other == node) centre = count;
        else diagonal += weight;
        count += AddNode(mesh, row, other, -weight, columns + count, values + count);
      }
    }
  }
  AddNode(mesh, row, node, diagonal, columns + centre, values + centre);
  return count;
}

/* Lists the neighbours of each node. An edge with an end that is negative is left out. */
static PetscErrorCode JoinNodes(Mesh *mesh, PetscInt edges, void (*find)(const Mesh *, PetscInt, PetscInt[2]))
{
  PetscFunctionBeginUser;
  PetscCall(PetscCalloc1(mesh->nodes + 2, &mesh->first));
  PetscCall(PetscMalloc1(2 * edges, &mesh->neighbours));
  for (int pass = 0; pass < 2; pass++) {
    for (PetscInt e = 0; e < edges; e++) {
      PetscInt ends[2];

      find(mesh, e, ends);
      for (int i = 0; i < 2 && ends[0] >= 0 && ends[1] >= 0; i++) {
        if (!pass) mesh->first[ends[i] + 2]++;
        else mesh->neighbours[mesh->first[ends[i] + 1]++] = ends[1 - i];
      }
    }
    for (PetscInt i = 0; i < mesh->nodes && !pass; i++) mesh->first[i + 2] += mesh->first[i + 1];
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each node has 6 edges to others, chosen so that the degrees follow a power law. Hubs are scattered among the rows. */
static void PowerLawEdge(const Mesh *mesh, PetscInt e, PetscInt ends[2])
{
  const uint64_t rank = (uint64_t)(PetscSqr(ProblemNoise(((uint64_t)1 << 51) + (uint64_t)e)) * (double)mesh->nodes);

  ends[0] = e / 6;
  ends[1] = (PetscInt)(rank * 2654435761 % (uint64_t)mesh->nodes);
}

static PetscErrorCode PreparePowerLaw(Mesh *mesh)
{
  return JoinNodes(mesh, 6 * mesh->nodes, PowerLawEdge);
}

/* An edge falls into one quarter of the matrix after another, with odds of 45, 22, 22 and 11. Hubs cluster, and many nodes have no edge. */
static void RecursiveEdge(const Mesh *mesh, PetscInt e, PetscInt ends[2])
{
  PetscInt size[] = {mesh->nodes, mesh->nodes};

  ends[0] = ends[1] = 0;
  for (uint64_t key = ((uint64_t)1 << 52) + 64 * (uint64_t)e; size[0] > 1 || size[1] > 1; key++) {
    const uint64_t draw = (uint64_t)(ProblemNoise(key) * 10000);

    for (int i = 0; i < 2; i++) {
      const PetscInt half = (size[i] + 1) / 2, upper = size[i] > 1 && (i ? draw / 100 : draw % 100) >= 67;

      ends[i] += upper * half;
      size[i] = upper ? size[i] - half : half;
    }
  }
}

static PetscErrorCode PrepareRecursive(Mesh *mesh)
{
  return JoinNodes(mesh, 8 * mesh->nodes, RecursiveEdge);
}

/* The nodes of a square, along a Z curve. It is negative outside. */
static PetscInt CurveNode(const Mesh *mesh, PetscInt x, PetscInt y)
{
  PetscInt node = 0, width = mesh->side, height = mesh->side;

  if (x >= width || y >= height) return -1;
  while (width > 1 || height > 1) {
    PetscInt      *at = width > height ? &x : &y, *size = width > height ? &width : &height;
    const PetscInt half = *size / 2, across = PetscMin(width, height);

    node += *at >= half ? half * across : 0;
    *size = *at >= half ? *size - half : half;
    *at -= *at >= half ? half : 0;
  }
  return node;
}

/* Each cell of a square is cut along a random diagonal, so nodes have 4 to 8 neighbours. */
static void TriangleEdge(const Mesh *mesh, PetscInt e, PetscInt ends[2])
{
  const PetscInt x = e / 3 % mesh->side, y = e / 3 / mesh->side, flip = e % 3 == 2 && ProblemNoise(((uint64_t)1 << 53) + (uint64_t)e) < 0.5;

  ends[0] = CurveNode(mesh, x + flip, y);
  ends[1] = CurveNode(mesh, x + (e % 3 != 1) - flip, y + (e % 3 != 0));
}

static PetscErrorCode PrepareTriangles(Mesh *mesh)
{
  return JoinNodes(mesh, 3 * mesh->nodes, TriangleEdge);
}

/* The Laplacian of a graph with random weights, with every node held weakly */
static int GraphRow(const Mesh *mesh, PetscInt row, PetscInt columns[], PetscScalar values[])
{
  const int       unknowns = mesh->kind->unknowns;
  const PetscInt  node     = row / unknowns;
  PetscInt        count = mesh->first[node + 1] - mesh->first[node], centre = 0;
  static PetscInt near[MAX_ROW];
  double          diagonal = 0.01;

  PetscCheckAbort((count + 1) * unknowns <= MAX_ROW, PETSC_COMM_SELF, PETSC_ERR_SUP, "The graph is too large");
  memcpy(near, mesh->neighbours + mesh->first[node], count * sizeof(*near));
  near[count++] = node;
  PetscCallAbort(PETSC_COMM_SELF, PetscSortRemoveDupsInt(&count, near));
  for (PetscInt k = 0, at = 0; k < count; k++) {
    const double weight = 0.5 + ProblemNoise(((uint64_t)PetscMin(node, near[k]) << 32) + (uint64_t)PetscMax(node, near[k]));

    if (near[k] == node) centre = at;
    else diagonal += weight;
    at += AddNode(mesh, row, near[k], -weight, columns + at, values + at);
  }
  AddNode(mesh, row, node, diagonal, columns + centre, values + centre);
  return (int)count * unknowns;
}

static const Kind kinds[] = {
    {"diffusion7", 16777216, 1, 3, PrepareVolumes, DiffusionRow},
    {"diffusion27", 4096000, 1, 3, PrepareElements, ElementRow},
    {"elasticity", 512000, 3, 3, PrepareElements, ElementRow},
    {"cloud", 3500000, 1, 0, PrepareCloud, CloudRow},
    {"convection7", 8000000, 1, 3, PrepareVolumes, ConvectionRow},
    {"plane5", 4000000, 1, 2, PrepareVolumes, DiffusionRow},
    {"shuffled7", 8000000, 1, 3, PrepareShuffled, ShuffledRow},
    {"powerlaw", 3000000, 1, 0, PreparePowerLaw, GraphRow},
    {"coupled4", 400000, 4, 0, PrepareCloud, CloudRow},
    {"quadratic", 2000000, 1, 2, PrepareVolumes, QuadraticRow},
    {"triangles2", 2000000, 2, 2, PrepareTriangles, GraphRow},
    {"rmat", 1000000, 1, 0, PrepareRecursive, GraphRow},
    {"contrast7", 8000000, 1, 3, PrepareInclusions, DiffusionRow},
    {"anisotropic7", 8000000, 1, 3, PrepareVolumes, StretchedRow},
    {"plate13", 1000000, 1, 2, PrepareVolumes, PlateRow},
};

static PetscErrorCode Assemble(const Mesh *mesh, Mat A)
{
  PetscInt     first, end, *start, *columns = NULL;
  PetscScalar *values   = NULL;
  size_t       capacity = 0;
  PetscLayout  rows;

  PetscFunctionBeginUser;
  PetscCall(MatGetLayouts(A, &rows, NULL));
  PetscCall(PetscLayoutSetUp(rows));
  PetscCall(PetscLayoutGetRange(rows, &first, &end));
  PetscCall(PetscCalloc1(end - first + 1, &start));
  for (PetscInt i = 0; i < end - first; i++) {
    if ((size_t)start[i] + MAX_ROW > capacity) {
      capacity = 2 * (capacity + MAX_ROW);
      PetscCall(PetscRealloc(capacity * sizeof(*columns), &columns));
      PetscCall(PetscRealloc(capacity * sizeof(*values), &values));
    }
    start[i + 1] = start[i] + mesh->kind->row(mesh, first + i, columns + start[i], values + start[i]);
    for (PetscInt e = start[i]; e < start[i + 1] && PetscDefined(USE_COMPLEX); e++) {
      if (columns[e] != first + i) values[e] *= ProblemPhase(first + i) * PetscConj(ProblemPhase(columns[e]));
    }
  }
  PetscCall(MatSeqAIJSetPreallocationCSR(A, start, columns, values));
  PetscCall(MatMPIAIJSetPreallocationCSR(A, start, columns, values));
  PetscCall(PetscFree(start));
  PetscCall(PetscFree(columns));
  PetscCall(PetscFree(values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FindKind(const char name[], const Kind **kind)
{
  PetscFunctionBeginUser;
  for (*kind = kinds; *kind < kinds + PETSC_STATIC_ARRAY_LENGTH(kinds); ++*kind) {
    if (!strcmp(name, (*kind)->name)) PetscFunctionReturn(PETSC_SUCCESS);
  }
  SETERRQ(PETSC_COMM_SELF, PETSC_ERR_ARG_UNKNOWN_TYPE, "There is no problem named %s", name);
}

PetscErrorCode ProblemSetBlockSize(const char name[], Mat A)
{
  const Kind *kind;

  PetscFunctionBeginUser;
  PetscCall(FindKind(name, &kind));
  PetscCall(MatSetBlockSize(A, kind->unknowns));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ProblemGetFullRows(const char name[], PetscReal *rows)
{
  const Kind *kind;

  PetscFunctionBeginUser;
  PetscCall(FindKind(name, &kind));
  *rows = kind->nodes * kind->unknowns;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ProblemCreate(MPI_Comm comm, const char name[], PetscReal scale, Mat *A)
{
  Mesh     mesh  = {0};
  PetscInt local = PETSC_DECIDE;

  PetscFunctionBeginUser;
  PetscCall(FindKind(name, &mesh.kind));
  PetscCheck(scale > 0, comm, PETSC_ERR_ARG_OUTOFRANGE, "The scale must be positive");
  mesh.nodes = (PetscInt)ceil(scale * mesh.kind->nodes);
  if (mesh.kind->dimension) {
    mesh.side  = (PetscInt)lround(pow((double)mesh.nodes, 1.0 / mesh.kind->dimension));
    mesh.nodes = PetscPowInt(mesh.side, mesh.kind->dimension);
  }
  PetscCall(mesh.kind->prepare(&mesh));
  PetscCall(PetscSplitOwnership(comm, &local, &mesh.nodes));
  PetscCall(MatCreate(comm, A));
  PetscCall(MatSetSizes(*A, local * mesh.kind->unknowns, local * mesh.kind->unknowns, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetType(*A, MATAIJ));
  PetscCall(Assemble(&mesh, *A));
  PetscCall(PetscFree(mesh.coefficient));
  PetscCall(PetscFree(mesh.point));
  PetscCall(PetscFree(mesh.first));
  PetscCall(PetscFree(mesh.neighbours));
  PetscCall(PetscFree2(mesh.number, mesh.inverse));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ProblemCreateInterpolation(MPI_Comm comm, PetscInt side, PetscInt rows, Mat *P)
{
  const PetscInt coarse = side / 2;
  PetscInt       first, end;

  PetscFunctionBeginUser;
  PetscCall(MatCreateAIJ(comm, rows, PETSC_DECIDE, PETSC_DETERMINE, coarse * coarse * coarse, 8, NULL, 8, NULL, P));
  PetscCall(MatGetOwnershipRange(*P, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    for (int corner = 0; corner < 8; corner++) {
      PetscInt    column = 0;
      PetscScalar weight = 1;

      for (PetscInt axis = 0, stride = side * side; axis < 3; axis++, stride /= side) {
        const PetscInt fine = row / stride % side, before = corner >> axis & 1, position = fine / 2 - before;

        weight *= position < 0 || position >= coarse ? 0 : fine % 2 ? (double)!before : 0.5;
        column = column * coarse + position;
      }
      if (weight != 0) PetscCall(MatSetValue(*P, row, column, weight, INSERT_VALUES));
    }
  }
  PetscCall(MatAssemblyBegin(*P, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*P, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}
